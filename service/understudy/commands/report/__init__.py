"""`understudy report`: what was served and what it earned. Start at cli.py.

served.py (over counts.py) and experiments.py work out the figures, and text.py prints them as
tables. For the report in words, facts.py words the figures, and narrator.py lets a language model
choose among those facts.
"""
