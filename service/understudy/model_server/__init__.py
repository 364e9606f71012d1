"""Serves the built-in model over gRPC (ModelService). Read `scorer.py` first."""
