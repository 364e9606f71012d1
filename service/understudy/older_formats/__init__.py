"""Reads what earlier releases stored, one module for each kind. Start at state_folder.py."""
