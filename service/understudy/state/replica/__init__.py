"""A server's copy of the shared state: in memory, on disk, and put back when Redis loses it.

Read `rules.py` first for what a server does with what it finds in Redis, then `follower.py`.
"""
