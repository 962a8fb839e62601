"""Reading a request's body."""
