"""Runs Understudy on one machine: `understudy run` for production, `understudy up` for a demo, and
`understudy console` for a read-only preview page.

Start at deployment.py, which has the processes that run.py and up.py share.
"""
