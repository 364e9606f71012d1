"""`understudy block`, `unblock`, `switch` and `restore`. Start at cli.py."""
