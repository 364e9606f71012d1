"""The HTTP transport, which speaks the Connect protocol. Start at transport.py."""
