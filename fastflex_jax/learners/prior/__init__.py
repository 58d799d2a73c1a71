"""A learner whose knowledge of the task comes from simulated speakers.

Read `candidates`, `lexicon`, `evidence`, `refit` and `learner`, in that order. The concepts,
and the action codes of `domains.blocks.codes`, are made by hand. A network that was trained on
simulated turns carries the codes out.
"""
