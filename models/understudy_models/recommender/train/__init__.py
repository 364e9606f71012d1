"""Trains the built-in model. Start at training.py."""
