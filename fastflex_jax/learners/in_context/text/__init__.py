"""The meta-learner's head and codec for text, and its training on a user's rows."""
