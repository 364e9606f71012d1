"""`understudy rollout`: bring in a candidate model by stages. Start at cli.py."""
