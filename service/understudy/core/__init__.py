"""Types that every layer shares: placements, outcomes and filters. Start at placements.py."""
