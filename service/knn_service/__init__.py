"""Exact k-nearest-neighbor models over HTTP."""
