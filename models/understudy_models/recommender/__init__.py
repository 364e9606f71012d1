"""The built-in model and the folder that holds its versions. Start at train/training.py."""
