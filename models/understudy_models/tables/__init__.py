"""Reads rows and cells from files, whatever the rows mean. Start at file_tables.py."""
