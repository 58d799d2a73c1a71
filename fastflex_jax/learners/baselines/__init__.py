"""Learners that show how much of a score needs no learning, or only recall."""
