"""The library's front door for the built-in tasks. It checks what callers pass."""
