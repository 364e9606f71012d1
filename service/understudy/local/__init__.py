"""Everything on one machine, with a page that previews the widgets. Start at run.py."""
