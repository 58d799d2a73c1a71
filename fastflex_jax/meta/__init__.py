"""The in-context learner, for every task. `network.py` puts its parts together."""
