"""Turns orders into rankings and trained models, with no gRPC and no Redis.

Start at orders/reader.py.
"""
