"""Parses a shop's catalogue export or stock feed into products, variants and stock levels.

Start with `reader.py`. `formats.toml` holds every header and status word that is known.
"""
