"""The commands, a package for each feature. In each, start at cli.py, which has the flags.

A cli.py imports its work inside each function, so that `understudy --help` starts quickly.
"""
