"""Reads rows and cells from files, whatever the rows mean. Start at file_tables.py.

Rows come from file_tables.py in Python, or from engine.py in SQL. Cells are parsed by cells.py,
ids.py and dates.py; cell_sql.py applies the same rules in SQL. formats.py gives each column its
role and each status its meaning, columns.py describes the rest, and questions.py asks about them.
"""
