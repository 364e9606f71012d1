"""Fills widgets from the model's answer or from a fallback source. Start at filling.py."""
