"""Online learning for any task: predict, then learn, with k copies trained as one batch."""
