"""Finding the query that a model refuses, and keeping its like away from the others."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from urllib.parse import quote

from understudy.model_client.predictions import Query
from understudy.model_client.scheduling.calls import Asked

Kind = tuple[str, str]  # A store and a placement.

_MOST_KINDS = 1000
_LONGEST_REASON = 300
_FRAGMENT = 5  # Servers shorten what they quote, so part of an id is hidden like the whole.


def kind_of(query: Query) -> Kind:
    return query.store, query.placement


@dataclass
class Suspect:
    since: float
    refusals: int = 0
    logged_at: float = -inf
    waiting: deque[Asked] = field(default_factory=deque)


class Suspects(dict[Kind, Suspect]):
    """The kinds of query that the model has refused alone, and not answered since."""

    def refused(self, query: Query, now: float) -> Suspect:
        if len(self) >= _MOST_KINDS and kind_of(query) not in self:  # Callers choose the stores.
            idle = next((kind for kind, suspect in self.items() if not suspect.waiting), None)
            if idle is None:
                return Suspect(now)
            del self[idle]
        suspect = self.setdefault(kind_of(query), Suspect(now))
        suspect.refusals += 1
        return suspect

    def apart(self, query: Query) -> Suspect | None:
        """One refusal may be one shopper's. After two, the kind has calls of its own."""
        suspect = self.get(kind_of(query))
        return suspect if suspect and suspect.refusals > 1 else None


def split(asked: Sequence[Asked], rounds: int) -> list[Sequence[Asked]]:
    """By kind if they differ; else into as few parts as single out a query in so many rounds."""
    by_kind = defaultdict(list)
    for each in asked:
        by_kind[kind_of(each.query)].append(each)
    if 1 < len(by_kind) <= 8:
        return sorted(by_kind.values(), key=len, reverse=True)
    in_order = [each for kind in by_kind.values() for each in kind]
    size = ceil(len(asked) / max(2, ceil(len(asked) ** (1 / rounds))))
    return [in_order[start : start + size] for start in range(0, len(asked), size)]


def without_shopper(said: str, query: Query) -> str:
    """A model's words about one query, fit for the log."""
    said = said[: 4 * _LONGEST_REASON]
    hidden = [False] * len(said)
    for shopper in filter(None, (query.user_id, query.visitor_id)):
        escaped = (json.dumps(shopper)[1:-1], ascii(shopper)[1:-1], repr(shopper.encode())[2:-1])
        for form in {shopper, quote(shopper), *escaped}:
            pieces = {re.escape(form[n : n + _FRAGMENT]) for n in range(len(form) - _FRAGMENT + 1)}
            pattern = "|".join(pieces) or rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for found in re.finditer(f"(?=({pattern}))", said, re.IGNORECASE):
                hidden[found.start(1) : found.end(1)] = [True] * len(found[1])
    masked = "".join("\0" if hide else char for char, hide in zip(said, hidden, strict=True))
    return " ".join(re.sub("\0+", "[id]", masked).split())[:_LONGEST_REASON]
