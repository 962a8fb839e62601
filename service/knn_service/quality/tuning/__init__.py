"""Comparing settings on held-out rows, and choosing among them."""
