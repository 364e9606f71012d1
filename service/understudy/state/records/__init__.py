"""Decisions by operators and jobs, such as blocks, promotions and erasures. Start at kinds.py."""
