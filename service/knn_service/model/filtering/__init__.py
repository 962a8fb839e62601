"""Choosing training rows, by `where` or by id."""
