"""Shoppers' events: storing them, following them into sessions, and erasing them.

Start at entries.py, for what is stored. events.py writes it, sessions.py serves it, and erasure.py
lists and removes it.
"""
