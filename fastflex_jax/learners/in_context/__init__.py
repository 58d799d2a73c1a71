"""The meta-learner: one network that reads the session so far, and takes no gradient steps."""
