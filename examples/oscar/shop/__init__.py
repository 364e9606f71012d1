"""A plain django-oscar shop, for a laptop only."""
