"""Turns and sessions: their files, their splits, and their encoding for the engine."""
