"""The learner that lists the edits that could be made, and learns which words call for which.

Read `families/` for the edits, `traits.py` for what describes them, and `algorithm.py` for how
their weights are learned.
"""
