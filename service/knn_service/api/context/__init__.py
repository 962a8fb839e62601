"""What surrounds a request: its state, its threads, its key and its metrics."""
