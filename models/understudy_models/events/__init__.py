"""A shop's own log of browsing, as arrays for training. Start with `reader.py`."""
