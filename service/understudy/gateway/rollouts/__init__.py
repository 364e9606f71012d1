"""Which model answers a shopper, and when a candidate is withdrawn. Start at arms.py."""
