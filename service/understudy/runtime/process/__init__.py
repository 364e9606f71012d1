"""A server's worker processes and their supervisor. Start at supervisor.py."""
