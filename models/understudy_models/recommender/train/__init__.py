"""Learns from orders. `training.py` runs the steps that the other modules hold."""
