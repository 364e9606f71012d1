"""The server that storefronts call.

Start at decision.py, which applies restrictions, asks the model, reviews its answer and falls back.
"""
