"""Works out the net sales in a shop's order lines. Start at reader.py."""
