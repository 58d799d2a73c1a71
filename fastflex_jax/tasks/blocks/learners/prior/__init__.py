"""A learner whose knowledge of the task comes from simulated speakers.

Read `codes`, `candidates`, `lexicon`, `evidence`, `refit` and `learner`, in that order. The action
codes and concepts are made by hand. A network trained on simulated turns carries the codes out.
"""
