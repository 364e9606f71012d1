"""`understudy bestsellers`: rank the week's sales and publish the lists. Start at refresh.py."""
