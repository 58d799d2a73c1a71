"""Layers that learners share, and model folders."""
