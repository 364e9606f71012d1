"""`understudy promote`, `unpromote` and `promotions`. Start at cli.py."""
