"""A recommendation service that answers on time and says where the answer came from.

Start at gateway/decision.py. Storefronts import client.py, and schedulers import api.py.
"""
