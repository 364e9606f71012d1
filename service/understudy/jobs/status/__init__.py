"""`understudy status`: what Redis and the gateways say, and what an operator should make of it."""
