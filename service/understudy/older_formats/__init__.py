"""Reads data that earlier releases stored, with one module for each kind of data. Start at
state_folder.py.
"""
