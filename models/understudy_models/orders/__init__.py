"""Works out the net sales in a shop's order lines. Start at reader.py.

formats.toml holds the standard headers and statuses, and each platform's. Whatever neither they
nor the settings explain becomes a question in undeclared.py.
"""
