"""The page that `up` and `console` serve. Start at page.py; web.py is its HTTP server."""
