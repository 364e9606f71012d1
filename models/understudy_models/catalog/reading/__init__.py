"""Reads catalogues and stock feeds. Start at reader.py."""
