"""`understudy export`: recommendations for many shoppers, as a file. Start at answers.py."""
