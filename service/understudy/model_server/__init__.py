"""The built-in model in its own process, behind ModelService. Read `scorer.py` first."""
