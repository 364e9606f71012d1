"""The built-in model in its own process, behind ModelService. Start at scorer.py."""
