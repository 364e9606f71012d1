"""Shoppers' events: storing, following and erasing them. Start at events.py."""
