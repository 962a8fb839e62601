"""JSON rows and JSON Lines."""
