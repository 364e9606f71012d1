"""`understudy init`: works out what a shop's data means, and writes the settings file.

cli.py has the flags, and setup.py the steps in order. This is the only place that guesses, and a
guess is never more than a suggestion (suggestions.py).
"""
