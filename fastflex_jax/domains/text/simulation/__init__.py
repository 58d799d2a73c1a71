"""Simulated speakers for the text task: of random worlds, of string edits, and of a user's rows."""
