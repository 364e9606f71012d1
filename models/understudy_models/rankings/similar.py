"""Alternatives to a product, by its title, categories, brand and price.

A product needs no sales to be found. Similar products rank higher if they are in demand, or were
viewed in the same sessions as the given product.
"""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from itertools import count as numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from understudy_models.catalog.assortment import Assortment
from understudy_models.rankings.term_index import Hashes, Rows, TermIndex, hashed, stacked
from understudy_models.rankings.title_words import words as words
from understudy_models.table_lines import Pause, no_pause

Mask = NDArray[np.bool_]
Scores = NDArray[np.float32]

TITLE, CATEGORY, BRAND = 0.6, 0.33, 0.07  # Each attribute's share of a similarity score of 0 to 1.
PRICE = 0.4  # The share of a score that is lost at a very different price.
REPEAT = 0.5  # The share of a score that is lost by repeating a higher-ranked product's title.
DEMAND = 0.2  # A score is multiplied by the product's demand raised to this power.
# When the given product has no demand yet, the `DEMAND` exponent is multiplied by this factor, so
# that other new products can still rank high.
DEMAND_IF_NEW = 0.2
# The share of a score that is lost by a product that visitors do not view with the given product.
NOT_CO_VIEWED = 0.25
# The lowest title and category score for two products to be similar. Below this score, a shared
# word such as "red" is a coincidence.
LEAST_ALIKE = 0.07

_MOST_WORDS, _MOST_CATEGORIES, _MOST_GIVEN = 24, 12, 20
_TITLES_AT_ONCE = 64
# Roughly how many products are scored: those that share the rarest title words or categories with
# the given product.
_COMPARED = 2000
_SHORT, _LONG = 64, 2500  # Products in a short and in a long cached list of alternatives.
_KEPT = 2_000_000  # The cache's size, in list entries of 8 bytes each.


class Alike(NamedTuple):
    rows: Rows  # Best first.
    scores: Scores


class Likeness(NamedTuple):
    """How alike one product is to each of several others, from 0 to 1."""

    title: Scores
    category: Scores
    brand: Scores
    price: Scores


class Similar:
    """Finds similar products in a catalogue. `titles` and `prices` fill the catalogue's gaps.

    With the `previous` index, titles that have not changed or moved are not read again.
    """

    def __init__(
        self,
        assortment: Assortment,
        titles: Mapping[str, str] | None = None,
        prices: Mapping[str, float] | None = None,
        previous: "Similar | None" = None,
        pause: Pause = no_pause,
    ) -> None:
        facts = assortment.facts
        self.product_ids, self.row_of = facts.ids, facts.row_of
        self._hashed: dict[bytes, Hashes] = {}
        parts = []
        for start in range(0, len(facts.ids), _TITLES_AT_ONCE):
            some = enumerate(facts.ids[start : start + _TITLES_AT_ONCE], start)
            texts = [facts.titles[row] or (titles or {}).get(i, "") for row, i in some]
            parts.append(self._words(texts, previous))
            pause()
        self._titles = TermIndex(stacked(parts, pause))

        keys, parts = facts.category_keys.distinct, []
        for start in range(0, len(keys), _TITLES_AT_ONCE):
            sets = map(assortment.category_sets.__getitem__, keys[start : start + _TITLES_AT_ONCE])
            deepest_first = [sorted(s, key=lambda c: -c.count(" > ")) for s in sets]
            parts.append(hashed(deepest_first, _MOST_CATEGORIES))
            pause()
        self._categories = TermIndex(stacked(parts, pause)[np.asarray(facts.category_keys.numbers)])

        brands = [zlib.crc32(brand.casefold().encode()) for brand in facts.brands.distinct]
        # 0 means that the product has no brand.
        self._brands = np.array(brands, np.uint32)[np.asarray(facts.brands.numbers)]
        self._prices = np.array(facts.prices, np.float32)
        for product_id, price in (prices or {}).items():
            if price > 0 and (row := facts.row_of.get(product_id)) is not None:
                self._prices[row] = self._prices[row] or price
            pause()
        self._appeal: Scores = np.ones(len(facts.ids), np.float32)
        self._is_new: Mask = np.zeros(len(facts.ids), bool)
        self._co_viewed: Callable[[int], Rows] = lambda _: np.zeros(0, np.int32)
        self._kept: dict[tuple[int, int, int], Alike] = {}
        self._places_kept = 0
        self._shelves = numbers(1)

    def with_demand(
        self, demand: Scores, co_viewed: Callable[[int], Rows] | None = None
    ) -> "Similar":
        """Returns a copy that favours popular products. `demand` counts each product's recent
        viewers and buyers.
        """
        index, appeal = copy(self), (demand + np.float32(0.3)) ** DEMAND
        index._appeal = appeal / appeal.max(initial=0.1)
        index._is_new = demand == 0
        index._co_viewed = co_viewed or self._co_viewed
        index._kept, index._places_kept = {}, 0
        return index

    def likeness(self, row: int, others: Rows) -> Likeness:
        brand, price = self._brands[row], self._prices[row]
        same_brand = (self._brands.take(others) == brand) & (brand != 0)
        near = np.ones(len(others), np.float32)
        if price:
            theirs = self._prices.take(others)
            near = np.where(theirs > 0, np.minimum(theirs, price) / np.maximum(theirs, price), 0.5)
        title, category = self._titles.likeness(row, others), self._categories.likeness(row, others)
        return Likeness(title, category, same_brand.astype(np.float32), near)

    def best(self, row: int, length: int) -> Rows:
        """Returns the product's best alternatives, unsorted. Unlike `alike`, this caches
        nothing.
        """
        if not self.knows(self.product_ids[row]):
            return np.zeros(0, np.int32)
        others, scores = self._scored(row, self._candidates(row, None), 1)
        return (
            others.take(scores.argpartition(-length)[-length:]) if length < len(others) else others
        )

    def knows(self, product_id: str) -> bool:
        """Whether the product has a title or a category to compare."""
        row = self.row_of.get(product_id)
        return row is not None and not (
            self._titles.is_empty(row) and self._categories.is_empty(row)
        )

    def among(self, allowed: Mask | None) -> "Shelves":
        """A ranker limited to the `allowed` rows. Reuse it, because its lists are cached."""
        return Shelves(self, allowed, 0 if allowed is None else next(self._shelves))

    def _words(self, titles: list[str], previous: "Similar | None") -> Hashes:
        key = hashlib.sha256("\0".join(titles).encode(errors="replace")).digest()
        found = previous._hashed.get(key) if previous else None
        if found is None:
            found = hashed([words(title) for title in titles], _MOST_WORDS)
        self._hashed[key] = found
        return found

    def alike(self, row: int, length: int, allowed: Mask | None = None, key: int = 0) -> Alike:
        if (found := self._kept.get((row, length, key))) is None:
            found = self._ranked(row, self._candidates(row, allowed), length)
            if self._places_kept > _KEPT:
                self._kept, self._places_kept = {}, 0
            self._kept[row, length, key] = found
            self._places_kept += _SHORT + len(found.rows)
        return found

    def _candidates(self, row: int, allowed: Mask | None) -> Rows:
        found: list[Rows] = [np.array([row], np.int32)]
        room = _COMPARED
        for rows in sorted(self._titles.sharing(row) + self._categories.sharing(row), key=len):
            rows = rows if allowed is None else rows[allowed.take(rows)]
            # With half the candidates found, a very common term is not worth its cost.
            if room < _COMPARED // 2 and len(rows) > 2 * _COMPARED:
                break
            found.append(rows)
            if (room := room - len(rows)) <= 0:
                break
        rows = np.sort(np.concatenate(found))
        is_other = np.append(True, rows[1:] != rows[:-1]) & (rows != row)
        # The same title under an id that differs only in case, as 85123a and 85123A do, is the
        # same product listed twice.
        given = self.product_ids[row].casefold()
        for place in np.flatnonzero(self._titles.same(row, rows)).tolist():
            if self.product_ids[rows.item(place)].casefold() == given:
                is_other[place] = False
        return rows.compress(is_other)

    def _scored(self, row: int, others: Rows, demand_factor: float) -> Alike:
        """Scores `others`, and drops those below `LEAST_ALIKE`. The order is kept."""
        title, category, brand, price = self.likeness(row, others)
        scores = TITLE * title + CATEGORY * category
        alike = scores >= LEAST_ALIKE
        scores = (scores + BRAND * brand) * (1 - PRICE * (1 - price))
        scores *= self._appeal.take(others) ** demand_factor
        return Alike(others.compress(alike), scores.compress(alike))

    def _ranked(self, row: int, others: Rows, length: int) -> Alike:
        others, scores = self._scored(row, others, DEMAND_IF_NEW if self._is_new[row] else 1)
        if len(co_viewed := self._co_viewed(row)):
            scores[~np.isin(others, co_viewed)] *= 1 - NOT_CO_VIEWED
        others, scores = _first(others[::-1], scores[::-1], 4 * length)  # Ties: newest first.
        # A product that has the given one's title and sells less is probably an older listing.
        twins = np.flatnonzero(self._titles.same(row, others))
        repeats = self._titles.repeats(others)
        repeats[twins] |= self._appeal[others[twins]] < self._appeal[row]
        scores[repeats] *= 1 - REPEAT
        return _first(others, scores, length)


def _first(rows: Rows, scores: Scores, length: int) -> Alike:
    if len(scores) > length:
        best = scores >= np.partition(scores, -length)[-length]
        rows, scores = rows[best], scores[best]
    order = np.argsort(-scores, kind="stable")[:length]
    return Alike(rows[order], scores[order])


class Shelves:
    def __init__(self, index: Similar, allowed: Mask | None, key: int) -> None:
        self._index, self._allowed, self._key = index, allowed, key

    def rank(
        self, product_ids: Sequence[str], count: int, exclude: Collection[str] = ()
    ) -> tuple[list[str], list[float]]:
        """Returns similar products and scores, best first. A larger `count` only adds to the
        end.
        """
        row_of, unwanted = self._index.row_of, {*exclude, *product_ids}
        given = [row_of[i] for i in dict.fromkeys(product_ids) if i in row_of][:_MOST_GIVEN]
        ids, found, ceiling = self._index.product_ids, dict[str, float](), 1.0
        # Try the unfiltered list first: it stays cached when stock changes, and usually suffices.
        for length, filtered in ((_SHORT, False), (_SHORT, True), (_LONG, True)):
            for row, score in self._merged(given, length, filtered):
                if (product_id := ids[row]) not in unwanted and product_id not in found:
                    found[product_id] = ceiling = min(score, ceiling)
                    if len(found) == count:
                        return list(found), list(found.values())
        return list(found), list(found.values())

    def _merged(self, given: list[int], length: int, filtered: bool) -> Iterable[tuple[int, float]]:
        allowed, total = self._allowed, Counter[int]()
        for row in given:
            if filtered:
                rows, scores = self._index.alike(row, length, allowed, self._key)
            else:
                rows, scores = self._index.alike(row, length)
                if allowed is not None:
                    kept = allowed.take(rows)
                    rows, scores = rows[kept], scores[kept]
            if len(given) == 1:
                return zip(rows.tolist(), scores.tolist(), strict=True)
            total.update(dict(zip(rows.tolist(), (scores / len(given)).tolist(), strict=True)))
        return total.most_common()
