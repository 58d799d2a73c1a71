"""The text task: any domain whose states are sequences of words or of characters."""
