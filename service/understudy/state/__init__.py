"""The state that all servers share: blocks, switches, stock, and each store's lists and catalogue.

`redis/` is how jobs store the state, `records/` holds operators' decisions, `products/` changes
single products, and `replica/` is each server's copy. Read `snapshot.py` first for what a request
sees, then `tables.py` for how copies are merged.
"""
