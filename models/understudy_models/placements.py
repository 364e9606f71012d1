"""The kinds of widget that the built-in model can fill."""

FOR_YOU, BUY_AGAIN, RELATED, SIMILAR = PLACEMENTS = ("for_you", "buy_again", "related", "similar")
