"""Reads rows and cells from files, whatever the rows mean. Start at file_tables.py.

Rows come from file_tables.py in Python, or from engine.py in SQL. Cells are parsed by cells.py,
ids.py and dates.py; cell_sql.py applies the same rules in SQL. formats.py works out what each
column holds (its "role", such as `quantity`) and what each status means. columns.py classifies
unrecognized columns, and questions.py words the questions that the user is asked about them.
"""
