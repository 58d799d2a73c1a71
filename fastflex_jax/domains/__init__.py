"""What a state is, for blocks, text and JSON: how it is read, compared, drawn and simulated."""
