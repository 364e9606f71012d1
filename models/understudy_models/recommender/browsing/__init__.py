"""Ranks products for a visitor's recent views, by what other visitors wanted next.

Read `training.py`, which learns a table of next products from the visits in `sessions.py`, and then
`scoring.py`, which answers queries from that table.
"""
