"""Where rows come from: files, pipes, databases, S3 and data frames.

Every source becomes local files, which `tables` then reads. Start with `fetch.py`.
"""
