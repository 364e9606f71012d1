"""Shoppers' events: storing them, building sessions from them, and erasing them.

Start at entries.py, for what is stored. events.py writes events, sessions.py serves them, and
erasure.py lists and removes a shopper's.
"""
