"""The kinds of widget."""

FOR_YOU, BUY_AGAIN, RELATED = PLACEMENTS = ("for_you", "buy_again", "related")
