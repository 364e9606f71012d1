"""`understudy report`: what was served, what it earned, and the same in words."""
