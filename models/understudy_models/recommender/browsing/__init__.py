"""Ranks by what a visitor is looking at, from a table of what people go on to after each product.

Read `training.py`, which makes the table from `sessions.py`, and then `scoring.py`, which uses it.
"""
