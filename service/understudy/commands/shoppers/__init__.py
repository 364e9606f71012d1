"""`understudy shopper` and `forget`: show or erase one shopper's data. Start at cli.py."""
