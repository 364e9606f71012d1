"""Compares the model with simple baselines. Start at evaluation.py."""
