"""How the shared state is laid out in Redis, and how jobs and CLI commands change it.

Read `keys.py` first, then `heads.py`.
"""
