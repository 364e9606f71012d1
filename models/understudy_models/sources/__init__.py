"""Copies databases, buckets and data frames into local files. Start at fetch.py."""
