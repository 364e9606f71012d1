"""Changes to single products, from stock feeds, partial catalogue files and UpdateProducts calls.

They are kept in two tables beside the catalogue: one of stock, and one of edits to other fields.
Start at `changing.py`, which writes them. `applying.py` is how servers apply them to a catalogue.
"""
