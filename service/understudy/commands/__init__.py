"""The CLI commands, with one package for each feature. In each package, start at cli.py, which
declares the flags.

Each cli.py imports heavy modules inside its functions, so that `understudy --help` starts quickly.
"""
