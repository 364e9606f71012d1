"""Trains the model on a shop's orders. Start at `training.py`, which runs the other modules."""
