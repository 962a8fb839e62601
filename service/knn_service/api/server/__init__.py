"""What uvicorn is given: the connection, the listening sockets and the log's format."""
