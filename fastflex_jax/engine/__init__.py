"""Runs any `Algorithm` on the host: live, a turn at a time, or in wide batches of sessions."""
