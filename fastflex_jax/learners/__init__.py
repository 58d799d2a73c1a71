"""A folder for each way to learn. No learner imports another."""
