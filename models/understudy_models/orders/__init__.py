"""Works out the net sales in a shop's order lines. Start at reader.py.

formats.toml lists the known column headers and order statuses, both standard and by platform.
undeclared.py asks the user about any column or status that neither that file nor the settings
explain.
"""
