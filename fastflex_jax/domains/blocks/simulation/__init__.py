"""Simulated games and speakers, from which the prior learner gets all that it knows.

They were written from the task and the three validation speakers alone.
"""
