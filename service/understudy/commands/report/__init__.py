"""`understudy report`: what was served and what it earned. Start at cli.py.

counts.py reads Prometheus, served.py and experiments.py compute the figures, and text.py prints
them as tables. With --llm-url, facts.py turns the figures into sentences, and narrator.py lets a
language model choose among those sentences.
"""
