"""The gateway. Start at decision.py: it holds the whole of floor, ask, review, fall back."""
