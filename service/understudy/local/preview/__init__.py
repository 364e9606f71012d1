"""The preview web page of `understudy up` and `understudy console`. Start at page.py; web.py is the
HTTP server.
"""
