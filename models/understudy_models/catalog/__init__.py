"""A store's products, variants and stock. Start at assortment.py, which servers read."""
