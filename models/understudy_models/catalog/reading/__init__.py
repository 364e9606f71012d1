"""From a catalogue or stock feed, as a shop exports it, to items and their stock.

Start with `reader.py`. `formats.toml` holds every header and status word that is known.
"""
