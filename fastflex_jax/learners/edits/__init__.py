"""The learner that lists the edits that could be made, and learns which words call for which.

Read `families/` for the edits, `likelihood.py` for how a turn makes several, `network.py` and
`rule.py` for how they are scored, and `curriculum.py` for what the bundled model has practised on.
"""
