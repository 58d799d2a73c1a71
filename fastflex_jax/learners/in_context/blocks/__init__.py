"""The meta-learner's head and codec for the blocks world."""
