"""`understudy status`: what is failing, and what to do about it. Start at findings.py."""
