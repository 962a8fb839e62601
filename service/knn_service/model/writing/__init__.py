"""Adding, editing and deleting training rows."""
