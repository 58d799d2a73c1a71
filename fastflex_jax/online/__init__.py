"""Online learning as pure functions. Start at `algorithm.py`, and then read `ensemble.py`."""
