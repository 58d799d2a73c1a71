"""Linen modules, and the folders that store them."""
