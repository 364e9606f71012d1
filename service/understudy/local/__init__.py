"""Everything on one machine: `run` for production, `up` to try it out, and `console` to look.

Start at deployment.py, which has the processes that run.py and up.py share.
"""
