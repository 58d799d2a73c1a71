"""A learner whose knowledge of the task comes from simulated speakers.

Read `codes`, `menus`, `lexicon`, `evidence`, `refit` and `learner`, in that order. None of them
knows what an action code does: a network that was trained on simulated turns carries codes out.
"""
