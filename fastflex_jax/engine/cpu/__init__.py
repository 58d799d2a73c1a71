"""Hand-written gradients and layouts that are faster on a CPU. Nothing needs them to be right."""
