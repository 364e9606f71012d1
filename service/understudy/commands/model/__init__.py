"""`understudy model`: train, evaluate, check and roll back models. Start at training.py."""
