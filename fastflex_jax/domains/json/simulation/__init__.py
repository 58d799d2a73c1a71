"""Random programs whose states are JSON, and users who talk to them."""
