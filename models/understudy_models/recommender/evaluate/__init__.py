"""Compares the model with simple methods on later weeks. Read `evaluation.py` first."""
