"""The soft automaton and T5, with their folders."""
