"""What is stored in Redis, and how it is read and written. Start at keys.py."""
