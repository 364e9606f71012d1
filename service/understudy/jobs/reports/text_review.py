"""Drops each sentence of a language model's text that holds a number which no tool gave it."""

import calendar
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from understudy.outcomes import Verdict

_SENTENCE = re.compile(r"\S.*?(?:[.!?]+[\"')*]*(?=\s|$)|[。！？]|$)", re.MULTILINE)  # noqa: RUF001
_LIST_MARK = re.compile(r"^\s*(?:[-*]|\d{1,2}[.)])\s+", re.MULTILINE)
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w%])[-+\N{MINUS SIGN}])?(?P<digits>\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)"
    r"(?P<percent>\s*(?:%|per\s?cent|points))?(?P<suffix>[a-z]*)",
    re.IGNORECASE,
)
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: str(number) for number, word in enumerate(_SMALL.split())}
# "One" is too often a pronoun to be held against the figures, unless it is a percentage.
_SPELLED_WORD = re.compile(rf"\b(?!one\b(?! per))({'|'.join(_SPELLED)})\b", re.IGNORECASE)
# These are the model's own arithmetic, or numbers that cannot be read for sure.
_UNCHECKABLE = re.compile(
    r"\b(\w+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|(dozen|hundred|thousand|\w+llion)s?"
    r"|half|halved|twice|(doubl|tripl|quadrupl)\w+|\w+fold|(third|quarter|fifth|tenth)s?)\b"
    r"|\d\s*(times|x)\b",
    re.IGNORECASE,
)


@dataclass
class _Known:
    percents: set[Decimal] = field(default_factory=set)
    others: set[Decimal] = field(default_factory=set)
    dates: set[str] = field(default_factory=set)  # In each way that one may be spelled.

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
            self.dates.update(_spellings(*map(int, date.groups())), [value])

    def support(self, sentence: str) -> bool:
        for date in sorted(self.dates, key=len, reverse=True):
            sentence = re.sub(rf"(?i)\b{date}\b", "", sentence)
        sentence = _SPELLED_WORD.sub(lambda word: _SPELLED.get(word[1].lower(), "?0x"), sentence)
        if _ISO_DATE.search(sentence) or _UNCHECKABLE.search(sentence):
            return False
        if any(character.isnumeric() and not character.isdecimal() for character in sentence):
            return False
        return all(map(self._has, _NUMBER.finditer(sentence)))

    def _has(self, number: re.Match[str]) -> bool:
        """A figure may be rounded, and a fall may be said without its sign."""
        if number["suffix"] or len(number["digits"]) > 20:  # As in 5k.
            return False
        said = Decimal(number["digits"].replace(",", ""))
        return any(
            abs(known).quantize(said, ROUND_HALF_UP) == said
            and (not number["sign"] or (number["sign"] == "+") == (known >= 0))
            for known in (self.percents if number["percent"] else self.others)
            if len(str(known)) + len(number["digits"]) < 28  # Decimal's precision.
        )


def review(text: str, tool_results: Iterable[object]) -> tuple[Verdict, str]:
    """The verdict, and what is left of the text. With no tool's result, all of it is made up."""
    known, results = _Known(), list(tool_results)
    known.learn(results)
    sentences = _SENTENCE.findall(_LIST_MARK.sub("", text))
    kept = [sentence for sentence in sentences if results and known.support(sentence)]
    if not kept:
        return Verdict.REJECTED, ""
    return (Verdict.OK, text.strip()) if kept == sentences else (Verdict.REVISED, " ".join(kept))


def _spellings(year: int, month: int, day: int) -> Iterator[str]:
    for name in (calendar.month_name[month], calendar.month_abbr[month]):
        for date in (f"{name} {day}(?:st|nd|rd|th)?", f"{day}(?:st|nd|rd|th)? {name}"):
            yield from (f"{date},? {year}", date)
