"""Parses dates and times in the spellings that exports use, with no guessing by DuckDB."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

from understudy_models.errors import UserError
from understudy_models.tables import duck
from understudy_models.tables.duck import text
from understudy_models.tables.inputs import DATE_ORDERS, Inputs
from understudy_models.tables.questions import Answer, OpenQuestions, Question

# Matches a date in which the order of day, month and year is unclear, such as 03/04/2026 or 26.3.4.
NUMERIC_DATE = "^ *([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?([0-9]{4}|[0-9]{1,2})"
_DAY_IS_MONTH = r" *0?(\d\d?)[-/.] ?0?\1[-/.]"
# The years 1971 and 2200 in epoch seconds. Times outside this range are taken for placeholders.
EARLIEST, LATEST = 31_536_000, 7_258_118_400

_ANY_TIME = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d+|[a-z]+)(?:st|nd|rd|th)?[-/., 년年]+(\d+|[a-z]+)(?:st|nd|rd|th)?[-/., 월月]+(\d+)[.일日]?"
    r"(?:(?:t|,? +|,? at )(오전|오후)? ?(\d\d?)[:.](\d\d)"
    r"(?:[:.](\d\d)(?:[.,]\d+)?)? ?([ap]\.?m\.?)?)?"
    r" ?([a-z]{1,5})? ?(?:([-+])(\d\d?):?(\d\d)?)?$"
)
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "kst": 9, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

# DuckDB macros that parse a date and time. `clock_time` gives the time as written, and
# `zone_offset` gives its UTC offset if the text has one.
MACROS = rf"""
CREATE MACRO time_parts(cell) AS regexp_extract(
    trim(regexp_replace(lower(cell), '[\s\pZ]+', ' ', 'g')), '{_ANY_TIME}',
    ['a', 'b', 'c', 'half', 'hh', 'mm', 'ss', 'ampm', 'abbr', 'sign', 'zh', 'zm']);
CREATE MACRO whole(digits) AS coalesce(try_cast(digits AS INTEGER), 0);
CREATE MACRO date_part_text(part) AS CASE WHEN part >= 'a' THEN part[:3] ELSE part END;
CREATE MACRO clock_time(p, short_dates) AS CASE
    WHEN whole(p.hh) < 24 AND whole(p.mm) < 60 AND whole(p.ss) <= 60 THEN
    CASE WHEN length(p.a) = 4 AND p.a < 'a'
        THEN try_strptime(concat_ws('-', p.a, date_part_text(p.b), p.c), ['%Y-%m-%d', '%Y-%b-%d'])
        ELSE try_strptime(
            concat_ws('-', date_part_text(p.a), date_part_text(p.b), p.c), short_dates)
    END + to_seconds(whole(p.mm) * 60 + whole(p.ss) + 3600 * CASE
        WHEN p.half = '오후' OR p.ampm LIKE 'p%' THEN whole(p.hh) % 12 + 12
        WHEN p.half = '오전' OR p.ampm LIKE 'a%' THEN whole(p.hh) % 12
        ELSE whole(p.hh) END) END;
CREATE MACRO zone_offset(p, zones) AS CASE
    WHEN p.sign <> '' THEN whole(p.sign || '1') * (whole(p.zh) * 3600 + whole(p.zm) * 60)
    ELSE zones[p.abbr] END
"""

_SHORT_DATES = {
    "dmy": ["%d-%m-%y", "%d-%m-%Y"],
    "mdy": ["%m-%d-%y", "%m-%d-%Y"],
    "ymd": ["%y-%m-%d"],
    None: [],
}
_NAMED_MONTHS = ["%d-%b-%y", "%d-%b-%Y", "%b-%d-%y", "%b-%d-%Y"]
_CLOCKS = [" %H:%M:%S", "T%H:%M:%S", " %H:%M", "", "T%H:%M:%S.%f", " %H:%M:%S.%f"]
_CLOCKS += [" %I:%M:%S %p", " %I:%M %p"]


def epoch(timestamp: str) -> str:
    return f"epoch_us({timestamp}) // 1000000"


@dataclass(frozen=True)
class Spelling:
    """Writes the DuckDB expressions that read a shop's times."""

    timezone: str
    date_order: str | None

    def local(self, timestamp: str) -> str:
        utc = self.timezone == "UTC"
        return epoch(timestamp if utc else f"timezone({text(self.timezone)}, {timestamp})")

    def roughly(self, cell: str, sample: Sequence[str]) -> str:
        """Returns fast SQL for an approximate time in epoch seconds. It tries only the date format
        seen in `sample`, and ignores the shop's time zone.
        """
        example = next(filter(None, sample), "")
        if re.fullmatch("[0-9]{10}", example):
            return f"try_cast({cell} AS UINTEGER)::BIGINT"
        if usual := self._usual_format(example):
            return epoch(f"try_strptime({cell}, '{usual}')")
        return self.seconds(cell, sample)

    def seconds(self, cell: str, sample: Sequence[str]) -> str:
        """Returns SQL that parses a time in any supported format into epoch seconds. `sample` only
        decides which format is tried first.
        """
        short_dates = _SHORT_DATES[self.date_order] + _NAMED_MONTHS
        clock = f"clock_time(p, {short_dates})"
        spelled = f"""list_transform([time_parts({cell})], lambda p:
            CASE WHEN p.abbr = '' AND p.sign = '' THEN {self.local(clock)}
            ELSE {epoch(clock)} - zone_offset(p, MAP {self._abbreviations()}) END)[1]"""
        number = f"try_cast(replace({cell}, ',', '.') AS DOUBLE)"
        compact = f"try_strptime(trim({cell}), ['%Y%m%d', '%Y%m%d%H%M', '%Y%m%d%H%M%S'])"
        spreadsheet = f"TIMESTAMP '1899-12-30' + to_seconds(round({number} * 86400))"
        anything = f"""CASE WHEN {number} IS NULL THEN {spelled}
            WHEN {number} BETWEEN 3e4 AND 8e4 THEN {self.local(spreadsheet)}
            WHEN {number} BETWEEN 1e8 AND 7e9 THEN floor({number})::BIGINT
            WHEN {number} BETWEEN 3e11 AND 7e12 THEN floor({number} / 1e3)::BIGINT
            WHEN {number} BETWEEN 1e14 AND 7e15 THEN floor({number} / 1e6)::BIGINT
            WHEN {number} BETWEEN 1e17 AND 7e18 THEN floor({number} / 1e9)::BIGINT
            WHEN length(trim({cell})) IN (8, 12, 14) THEN {self.local(compact)} END"""
        usual = self._usual_format(next(filter(None, sample), ""))
        if usual is None:
            return anything
        parsed = f"try_strptime({cell}, '{usual}')"
        quick = epoch(parsed) if usual.endswith(("Z", "%z")) else self.local(parsed)
        # %Y would read the 26 of 26-03-13 as the year 26, so times before 1970 go to the slow,
        # general parser. The CASE keeps DuckDB from running parts of that parser for every line.
        slow = f"CASE WHEN {cell} IS NOT NULL THEN {anything} END"
        return f"coalesce(nullif(greatest({quick}, 0), 0), {slow})"

    def _abbreviations(self) -> dict[str, int]:
        """Zone abbreviation -> UTC offset. The shop's own zone wins: CST is Chicago or Shanghai."""
        offsets = {name: 3600 * hours for name, hours in _ZONES.items()}
        for month in (1, 7):
            time = datetime(datetime.now().year, month, 1, tzinfo=ZoneInfo(self.timezone))
            offsets[str(time.tzname()).lower()] = int(
                (time.utcoffset() or timedelta()).total_seconds()
            )
        return offsets

    def _usual_format(self, example: str) -> str | None:
        days = ["%Y-%m-%d", *_SHORT_DATES[self.date_order]]
        marks = [mark for mark in "-/." if mark in example[:5]]
        for day, clock, zone, mark in product(days, _CLOCKS, ["", "Z", "%z", " %z"], marks):
            candidate = day.replace("-", mark) + clock + zone
            with suppress(ValueError):
                datetime.strptime(example, candidate)
                return candidate
        return None


def read_times(cells: Iterable[str], inputs: Inputs, file: str) -> dict[str, int | None]:
    """Each cell as seconds since the epoch, or None if it is not understood."""
    distinct = list(dict.fromkeys(cells))
    if not distinct:
        return {}
    numeric = [(cell, 1) for cell in distinct if re.match(NUMERIC_DATE, cell)]
    order = inputs.date_order or (shared_order({file: numeric}) if numeric else None)
    seconds = Spelling(inputs.zone.key, order).seconds("c0", distinct)
    with duck.connect() as (connection, scratch):
        connection.execute(MACROS)
        times = duck.write_csv(scratch / "times.csv", ([cell] for cell in distinct), 1)
        return dict(
            connection.execute(f"SELECT coalesce(c0, ''), {seconds} FROM {times}").fetchall()
        )


def date_counts(cell: str, rows: str) -> str:
    """Returns SQL that counts the rows for each date such as 03/04/26, as input for
    `shared_order`.
    """
    return f"""SELECT regexp_extract(start, '{NUMERIC_DATE}', 0), sum(n) FROM (
        SELECT left(ltrim(CAST({cell} AS STRING)), 12) AS start, count(*) AS n
        FROM {rows} AS cells WHERE {cell} IS NOT NULL GROUP BY 1) AS starts GROUP BY 1"""


def date_order(cells: Iterable[tuple[str, int]]) -> str | None:
    """ "dmy", "mdy" or "ymd", whichever alone fits these (date, count) pairs; None if unclear."""
    counts: Counter[tuple[int, ...]] = Counter()
    for cell, count in cells:
        if found := re.match(NUMERIC_DATE, cell):
            counts[tuple(map(int, found.groups()))] += count
    fits = {
        "dmy": sum(n for (a, b, _), n in counts.items() if 1 <= a <= 31 and 1 <= b <= 12),
        "mdy": sum(n for (a, b, _), n in counts.items() if 1 <= b <= 31 and 1 <= a <= 12),
        "ymd": sum(n for (_, b, c), n in counts.items() if 1 <= c <= 31 and 1 <= b <= 12),
    }
    firsts, lasts = (len({date[at] for date in counts}) for at in (0, 2))
    if firsts != lasts:  # Of the first and the last number, the year is the one that varies less.
        fits |= {"ymd": 0} if firsts > lasts or not fits["ymd"] else {"dmy": 0, "mdy": 0}
    if all(a == b for a, b, _ in counts) and fits["dmy"] > fits["ymd"]:
        return "dmy"
    best, second = sorted(fits, key=fits.__getitem__, reverse=True)[:2]
    for_best, against = counts.total() - fits[second], counts.total() - fits[best]
    # Require a clear margin, so that one mistyped date cannot decide or block the result.
    return best if for_best > max(10 * against, counts.total() / 200) else None


def shared_order(
    files: Mapping[str, Sequence[tuple[str, int]]], usual: str | None = None
) -> str | None:
    """The day-month order of all the files. Raises if files disagree, or if the dates are ambiguous
    and there is no `usual` order to fall back on.
    """
    telling = {
        name: date_order(row for row in cells if not re.match(_DAY_IS_MONTH, row[0]))
        for name, cells in files.items()
    }
    examples = {order: name for name, order in telling.items() if order}
    if len(examples) > 1:
        found = ", but ".join(f"{name} is {order}" for order, name in examples.items())
        raise UserError(f"the files order day and month differently ({found}): export them alike")
    if order := date_order(row for cells in files.values() for row in cells):
        return order
    cells = [row for rows in files.values() for row in rows]
    numeric = sum(n for cell, n in cells if re.match(NUMERIC_DATE, cell))
    # If at most 2% of the dates are ambiguous, leave those unreadable rather than ask.
    if usual or 50 * numeric <= sum(n for _, n in cells):
        return usual
    answers = [Answer(f"it is {name}", "date_order", o) for o, name in DATE_ORDERS.items()]
    text = "day and month cannot be told apart in its dates. Which date is 03/04/26?"
    raise OpenQuestions([Question(next(iter(files)), "", text, answers=answers)])
