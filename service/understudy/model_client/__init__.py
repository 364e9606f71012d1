"""How the gateway asks a model. Start at predictions.py, then connect.py."""
