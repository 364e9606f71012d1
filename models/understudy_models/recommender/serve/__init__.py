"""Answers queries from a trained model. Start at scoring.py."""
