"""Batches queries and spreads them over a model's replicas. Start at schedule.py."""
