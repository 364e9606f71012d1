"""`understudy init`: works out what a shop's data means, and writes the settings file.

Start at setup.py, which has the steps in order; cli.py has the flags. Only `init` guesses what a
column or status means, and a person must accept each guess (see suggestions.py).
"""
