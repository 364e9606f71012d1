"""Ranks by what shoppers bought, with NumPy alone. Read `scoring.py` first."""
