"""Splits a product's title into words, in any writing system."""

import re
import unicodedata
from functools import lru_cache

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words or compounds have no spaces.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_FIRST_SYLLABIC = "\u3400"  # From this code point up, a single character can be a word.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")  # Accents, vowel points.
_PLURAL = re.compile("(?:(?<=ch|sh|ss)es|(?<=x)es|(?<![su])s)$")
_FILLERS = frozenset({"a", "an", "and", "for", "in", "of", "on", "the", "to", "with"})
_LONGEST_TITLE = 300


def words(title: str) -> list[str]:
    """Returns the title's distinct words in order, without case, accents or English plurals."""
    found = [word for token in title[:_LONGEST_TITLE].split() for word in _words_in(token)]
    return list(dict.fromkeys(found))


@lru_cache(maxsize=65_536)
def _words_in(token: str) -> tuple[str, ...]:
    if token.isascii():
        return _spaced(re.findall("[a-z0-9]+", token.lower().replace("'", "")))
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", token.casefold()))
    plain = unicodedata.normalize("NFC", plain).lower().replace("\u2019", "")
    if not plain.isalnum():  # Marks are part of a word, as in Devanagari.
        plain = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in plain)
    parts = _UNSPACED.split(plain)
    found = list(_spaced(" ".join(parts[::2]).split()))
    for run in parts[1::2]:
        found += [run[at : at + 2] for at in range(len(run) - 1)]
        # A compound word's last character usually names the kind of product.
        if len(run) == 1 or run[-1] >= _FIRST_SYLLABIC:
            found.append(run[-1])
    return tuple(found)


def _spaced(found: list[str]) -> tuple[str, ...]:
    singular = (_PLURAL.sub("", w) if len(w) > 3 and w[-1] == "s" else w for w in found)
    return tuple(word for word in singular if word not in _FILLERS)
