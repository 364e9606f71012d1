"""An inverted index of products' terms (title words or categories), to compare products."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from understudy_models.table_lines import Pause

Hashes = NDArray[np.uint32]  # A row of hashed terms for each product, padded with zeros.
Rows = NDArray[np.integer]
_UNIQUE = 0.25  # Scales down the weight of a term that only one product has, such as a part number.


def hashed(rows: Sequence[Sequence[str]], most: int) -> Hashes:
    lengths = np.array([min(len(terms), most) for terms in rows], np.intp)
    table = np.zeros((len(rows), lengths.max(initial=0)), np.uint32)
    flat = [zlib.crc32(term.encode()) or 1 for terms in rows for term in terms[:most]]
    table[np.arange(table.shape[1]) < lengths[:, None]] = flat
    return table


def stacked(parts: Sequence[Hashes], pause: Pause) -> Hashes:
    width = max((part.shape[1] for part in parts), default=0)
    table, start = np.zeros((sum(map(len, parts)), width), np.uint32), 0
    for part in parts:
        table[start : start + len(part), : part.shape[1]] = part
        start += len(part)
        pause()
    return table


class TermIndex:
    """Finds products by term. Built with NumPy operations, which let other threads run."""

    def __init__(self, hashes: Hashes) -> None:
        products, width = hashes.shape
        self._fingerprints = hashes.sum(axis=1, dtype=np.uint32)
        places = np.flatnonzero(hashes)
        keys = hashes.ravel()[places].astype(np.uint64) << np.uint64(32) | places.astype(np.uint64)
        keys.sort()
        places = keys.astype(np.uint32)
        keys >>= np.uint64(32)
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        # Terms are numbered from 1, and 0 is the padding, which weighs nothing.
        self._terms = np.zeros(hashes.shape, np.int32)
        self._terms.ravel()[places] = np.cumsum(is_first, dtype=np.int32)
        self._rows = (places // max(width, 1)).astype(np.int32)
        self._starts = np.concatenate([[0], np.flatnonzero(is_first), [len(keys)]])
        counts = np.maximum(np.diff(self._starts), 1)
        # TF-IDF would square this weight, but then a rare word ("paisley") would outweigh the noun
        # ("mug").
        self._weights = np.log1p(products / counts, dtype=np.float32)
        self._weights[counts == 1] *= _UNIQUE
        self._weights[0] = 0
        self._lengths = np.sqrt(self._weights[self._terms].sum(axis=1)) + np.float32(1e-9)

    def is_empty(self, row: int) -> bool:
        return not self._terms[row].any()

    def repeats(self, rows: Rows) -> NDArray[np.bool_]:
        """Whether each of `rows` has exactly the terms of an earlier one. Empty rows never do."""
        fingerprints = self._fingerprints.take(rows)
        repeats: NDArray[np.bool_] = fingerprints != 0
        repeats[np.unique(fingerprints, return_index=True)[1]] = False
        return repeats

    def same(self, row: int, others: Rows) -> NDArray[np.bool_]:
        """For each of `others`, whether its terms are exactly those of `row`. Empty rows never
        match.
        """
        fingerprint = self._fingerprints[row]
        return np.asarray((self._fingerprints.take(others) == fingerprint) & (fingerprint != 0))

    def sharing(self, row: int) -> list[Rows]:
        """For each of the row's terms, the rows that have it."""
        starts = self._starts
        return [self._rows[starts[t] : starts[t + 1]] for t in self._terms[row].tolist() if t]

    def likeness(self, row: int, others: Rows) -> NDArray[np.float32]:
        """Returns the cosine similarity of `row` to each of `others`. Rare terms weigh most."""
        terms = self._terms[row]
        if not len(terms):
            return np.zeros(len(others), np.float32)
        weights = np.zeros(len(self._weights), np.float32)
        weights[terms] = self._weights[terms] / self._lengths[row]
        shared = weights.take(self._terms.take(others, axis=0))
        likeness: NDArray[np.float32] = np.einsum("ij->i", shared) / self._lengths.take(others)
        return likeness
