"""A server's copy of the shared state, in memory and on disk. Start at follower.py."""
