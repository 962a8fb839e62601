"""What a cell means: numbers, dates, categories."""
