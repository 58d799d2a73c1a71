"""Regexes as instructions: generate, describe, train and evaluate."""
