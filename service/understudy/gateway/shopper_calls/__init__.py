"""The calls that record, show and erase a shopper's events. Start at recorder.py."""
