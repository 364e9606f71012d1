"""The built-in model: its training, its evaluation, its folder and its scoring."""
