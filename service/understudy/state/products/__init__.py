"""Changes to single products: stock feeds, partial files and UpdateProducts calls alike.

They are kept in two tables beside the catalogue, one of stock and one of edits to other fields.
Start at `changing.py`, which writes them. `applying.py` is how servers lay them over a catalogue.
"""
