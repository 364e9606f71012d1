"""The server that storefronts call.

Start at decision.py: apply the restrictions, ask the model, review its answer, fall back.
"""
