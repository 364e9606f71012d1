"""Rankings that need no training: `bestsellers.py`, `bought_together.py` and `similar.py`."""
