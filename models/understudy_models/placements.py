"""The kinds of widget that the built-in model can fill."""

PLACEMENTS = ("for_you", "buy_again", "related", "similar", "also_viewed")
FOR_YOU, BUY_AGAIN, RELATED, SIMILAR, ALSO_VIEWED = PLACEMENTS
