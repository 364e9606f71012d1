"""`understudy catalog`: change a store's products and stock. Start at update.py."""
