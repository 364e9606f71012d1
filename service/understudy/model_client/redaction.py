"""Removes shoppers' ids from a model's error message, so that the message can be logged."""

import json
import re
from urllib.parse import quote

from understudy.model_client.predictions import Query

_MAX_CHARACTERS = 300
# Any 5 consecutive characters of an id are masked too, since servers may quote only a part.
_FRAGMENT = 5


def without_shopper(message: str, query: Query) -> str:
    message = message[: 4 * _MAX_CHARACTERS]
    hidden = [False] * len(message)
    for shopper in filter(None, (query.user_id, query.visitor_id)):
        escaped = (json.dumps(shopper)[1:-1], ascii(shopper)[1:-1], repr(shopper.encode())[2:-1])
        for form in {shopper, quote(shopper), *escaped}:
            pieces = {re.escape(form[n : n + _FRAGMENT]) for n in range(len(form) - _FRAGMENT + 1)}
            pattern = "|".join(pieces) or rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for found in re.finditer(f"(?=({pattern}))", message, re.IGNORECASE):
                hidden[found.start(1) : found.end(1)] = [True] * len(found[1])
    masked = "".join("\0" if hide else char for char, hide in zip(message, hidden, strict=True))
    return " ".join(re.sub("\0+", "[id]", masked).split())[:_MAX_CHARACTERS]
