"""States that are text."""
