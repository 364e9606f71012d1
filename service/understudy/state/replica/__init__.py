"""A server's copy of the shared state: kept in memory and on disk, and restored if Redis loses it.

Read `rules.py` first for what a server does with what it finds in Redis, then `follower.py`.
"""
