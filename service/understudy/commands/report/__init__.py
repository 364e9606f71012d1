"""`understudy report`: what was served and what it earned. Start at cli.py."""
