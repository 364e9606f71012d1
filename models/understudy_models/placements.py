"""The kinds of widget that the built-in model can fill."""

FOR_YOU, BUY_AGAIN, RELATED = PLACEMENTS = ("for_you", "buy_again", "related")
SIMILAR = "similar"
