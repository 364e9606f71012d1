"""Lists that are counted rather than trained. Start at bestsellers.py."""
