"""Drops each sentence of a language model's text that holds a number which no tool gave it."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from understudy.core.outcomes import Verdict

_SENTENCE = re.compile(
    r"\S.*?(?:(?<![.!?])[.!?]++[\"')*]*(?=\s|$)|[。！？]|$)",  # noqa: RUF001
    re.MULTILINE,
)
_SAYS_SOMETHING = re.compile(r"[\d.!?。]")
_LIST_MARK = re.compile(r"^[ \t]*(?:[-*]|\d[.)])[ \t]+", re.MULTILINE)
_MARKUP = re.compile(r"[*_`\\]")
_DASHES = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}", "-"))

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS.split(), 1)}
_MONTH = rf"\b(?P<month>{'|'.join([*_MONTHS.split(), 'sept', *_MONTH_NUMBERS])})\b"
_DAY = r"(?<![\d.])\d\d?(?:st|nd|rd|th)?\b(?![.,]\d| ?%)"
_DAYS = rf"(?P<days>{_DAY}(?:(?: ?- ?| to | and | through ){_DAY})?)"
_YEAR = r"(?:,? (?P<year>20\d\d)\b)"
_ISO_DATE = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<days>\d\d)")
_DATES = [
    _ISO_DATE,
    re.compile(rf"{_DAYS} (?:of )?{_MONTH}{_YEAR}?"),
    re.compile(rf"{_MONTH} {_DAYS}{_YEAR}?"),
    re.compile(rf"{_MONTH}(?P<days>){_YEAR}"),
]

_PERCENT = r"\s*(?:%|percentage points?|per\s?cent|pct|pp\b|points?)"
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w%])[-+])?(?P<digits>\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)"
    # In "5 to 7%", both are percentages.
    rf"(?P<percent>{_PERCENT}|(?=(?: ?- ?| to )[-+]?[\d.]+{_PERCENT}))?(?P<suffix>[^\W\d]*)"
)
_PLURAL = re.compile(r" \w{3,}s\b")
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: str(number) for number, word in enumerate(_SMALL.split())}
# "One" is too often a pronoun to be held against the figures, unless it is a percentage.
_SPELLED_WORD = re.compile(rf"\b(?!one\b(?! per))({'|'.join(_SPELLED)})\b")
# These are the model's own arithmetic, or numbers that cannot be read for sure.
_UNCHECKABLE = re.compile(
    r"\b(\w+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|(dozen|hundred|thousand|\w+llion)s?"
    r"|half|halved|twice|thrice|(doubl|tripl|quadrupl)\w+|\w*fold"
    r"|(third|quarter|(four|fif|six|seven|eigh|nin|ten)th)s?|one (in|out of) (every )?\d+)\b"
    r"|\d\s*((times|x|k|m|mn|bn)\b|\N{MULTIPLICATION SIGN})|\d(/|,(?!\d{3}\b))\d"
)


@dataclass
class _Known:
    percents: set[Decimal] = field(default_factory=set)
    others: set[Decimal] = field(default_factory=set)
    dates: set[tuple[int, ...]] = field(default_factory=set)  # Year, month and day.

    def learn(self, value: object, name: str = "") -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self.learn(inner, key)
        elif isinstance(value, list | tuple):
            for inner in value:
                self.learn(inner, name)
        elif isinstance(value, int | float):
            (self.percents if name.endswith("percent") else self.others).add(Decimal(str(value)))
        elif isinstance(value, str) and (date := _ISO_DATE.fullmatch(value)):
            self.dates.add(tuple(map(int, date.groups())))
        elif isinstance(value, str):  # A warning.
            for number in _NUMBER.finditer(value):
                self._like(number).add(_value(number))

    def support(self, sentence: str) -> bool:
        if any(character.isnumeric() and not character.isdecimal() for character in sentence):
            return False
        sentence = _plain(sentence)
        for spelling in _DATES:
            if not all(map(self._has_date, spelling.finditer(sentence))):
                return False
            sentence = spelling.sub("date", sentence)
        sentence = re.sub(r"between (\S+) and", r"\1 to", sentence)
        sentence = _SPELLED_WORD.sub(lambda word: _SPELLED[word[1]], sentence)
        return not _UNCHECKABLE.search(sentence) and all(map(self._has, _NUMBER.finditer(sentence)))

    def _has_date(self, date: re.Match[str]) -> bool:
        month = _MONTH_NUMBERS.get(date["month"][:3]) or int(date["month"])
        known_days = {day for y, m, day in self.dates if m == month and y == int(date["year"] or y)}
        return bool(known_days) and {*map(int, re.findall(r"\d+", date["days"]))} <= known_days

    def _has(self, number: re.Match[str]) -> bool:
        """A figure may be rounded, and a fall may be said without its sign."""
        if number["suffix"] or len(number["digits"]) > 20:  # As in 5k.
            return False
        said = _value(number)
        return any(
            abs(known).quantize(said, ROUND_HALF_UP) == said
            and (not number["sign"] or (number["sign"] == "+") == (known >= 0))
            for known in self._like(number) | self._bare_percent(number)
            if len(str(known)) + len(number["digits"]) < 28  # Decimal's precision.
        )

    def _bare_percent(self, number: re.Match[str]) -> set[Decimal]:
        """As in "the rate was 12.9": copied exactly, and no count of anything."""
        counts = _PLURAL.match(number.string, number.end())
        return set() if counts else {p for p in self.percents if abs(p) == _value(number)}

    def _like(self, number: re.Match[str]) -> set[Decimal]:
        return self.others if number["percent"] is None else self.percents


def review(text: str, tool_results: Iterable[object]) -> tuple[Verdict, str]:
    """The verdict, and what is left of the text. With no tool's result, all of it is made up."""
    known, results = _Known(), list(tool_results)
    known.learn(results)
    sentences = _SENTENCE.findall(_LIST_MARK.sub("", text))
    kept = [sentence for sentence in sentences if results and known.support(sentence)]
    if kept and kept == sentences:
        return Verdict.OK, text.strip()
    # Without what stood under them, headings and table rules say nothing.
    said = [part for part in kept if _SAYS_SOMETHING.search(part)]
    return (Verdict.REVISED, " ".join(said)) if said else (Verdict.REJECTED, "")


def _plain(sentence: str) -> str:
    """In lower case, with one kind of digit, dash and space, and without Markdown's marks."""
    sentence = unicodedata.normalize("NFKC", sentence).lower().translate(_DASHES)
    return " ".join(_MARKUP.sub("", sentence).split())


def _value(number: re.Match[str]) -> Decimal:
    return Decimal(number["digits"].replace(",", ""))
