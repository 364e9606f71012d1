"""What all servers share: blocks and other records, stock, and each store's lists and catalogue.

`redis/` is how jobs write it, and `replica/` is each server's copy of it. Read `snapshot.py` first
for what a request sees, and `tables.py` for the one rule by which copies are merged.
"""
