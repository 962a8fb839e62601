"""Writing answers and errors."""
