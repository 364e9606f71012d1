"""`understudy up`: the real commands as children on one machine, and a page that shows them."""
