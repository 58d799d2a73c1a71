"""The first paper's learner: k copies of a pre-trained network take gradient steps."""
