"""The steps of reading orders, which ../reader.py runs in turn. Start at typed_rows.py."""
