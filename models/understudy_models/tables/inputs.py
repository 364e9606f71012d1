"""The settings that say which orders, catalogue and browsing logs a job reads, and how."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from understudy_models.errors import UserError
from understudy_models.sources.address import name_of

DAY = 86_400
# The choices for --date-order, each with the date that it makes of 03/04/26.
DATE_ORDERS = {"dmy": "3 April 2026", "mdy": "4 March 2026", "ymd": "26 April 2003"}
TABLE_KINDS = ("sales", "returns", "cancellations")


@dataclass(frozen=True)
class Inputs:
    orders: tuple[Path, ...] = ()  # Local files and folders.
    # A file, or a database or S3 URL. A URL stays a string, since `Path` would collapse its `//`.
    catalog: Path | str | None = None
    customer_map: Path | None = None
    timezone: str = "UTC"
    # The --column settings: role, such as `quantity` -> header.
    columns: Mapping[str, str] = field(default_factory=dict)
    catalog_columns: Mapping[str, str] = field(default_factory=dict)
    serve_column: str | None = None
    # Order statuses that mean "cancelled", in addition to the built-in ones.
    cancelled_status: tuple[str, ...] = ()
    sale_status: tuple[str, ...] = ()
    no_sale_status: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # Names of columns, sheets and files that are not to be read.
    # Name of a sheet or file -> what it holds, which is one of TABLE_KINDS.
    tables: Mapping[str, str] = field(default_factory=dict)
    # If true, unclear input does not stop the job with a question: a default answer is assumed.
    assume: bool = False
    date_order: str | None = None
    encoding: str | None = None
    max_unreadable: float = 2  # The job fails if more than this percentage of lines is unreadable.
    min_match: float = 50  # percent of recent lines that the catalogue or customer map must know
    # The order sources as the user gave them. `fetch.fetched` turns them into local `orders`.
    addresses: tuple[object, ...] = field(default=(), repr=False)
    query: str | None = None
    catalog_query: str | None = None
    catalog_ignore: tuple[str, ...] = ()
    catalog_currency: str | None = None
    on_sale_status: tuple[str, ...] = ()
    off_sale_status: tuple[str, ...] = ()
    events: tuple[object, ...] = field(default=(), repr=False)  # Sources of browsing logs.
    events_query: str | None = None
    events_columns: Mapping[str, str] = field(default_factory=dict)
    event_type: tuple[str, ...] = ()  # The --event-type settings, such as `view=page_view`.
    origins: Mapping[Path, str] = field(default_factory=dict)  # Temporary copy -> name to show.

    @property
    def zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise UserError(
                f"--timezone {self.timezone!r} is not a zone's name, such as Europe/London"
            ) from None

    @property
    def status_words(self) -> tuple[str, ...]:
        return (*self.sale_status, *self.no_sale_status, *self.cancelled_status)

    @property
    def name(self) -> str:
        names = [self.shown(path) for path in self.orders] + list(map(name_of, self.addresses))
        return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")

    def answered(self, setting: str, value: str) -> Self:
        """A copy with an `Answer`'s value added to its setting."""
        name = setting if hasattr(self, setting) else f"{setting}s"
        known = getattr(self, name)
        changed: Any = value
        if isinstance(known, Mapping):
            key, _, named = value.partition("=")
            changed = by_role([*known.items(), (key, named)])
        elif isinstance(known, tuple):
            changed = (*known, value)
        return replace(self, **{name: changed})

    def shown(self, path: Path | str) -> str:
        for copy in (Path(path), *Path(path).parents):
            if copy in self.origins:
                return self.origins[copy] + str(path).removeprefix(str(copy))
        return name_of(path)

    def moment(self, text: str) -> float:
        """Parses an ISO date or time. A date means 00:00, and the default zone is the shop's."""
        try:
            parsed = datetime.fromisoformat(text)
            if not 1971 <= parsed.year < 2200:
                raise ValueError(parsed.year)
        except ValueError:
            raise UserError(
                f"{text!r} is not a date such as 2026-03-16, or a time such as 2026-03-16T09:00"
            ) from None
        return parsed.replace(tzinfo=parsed.tzinfo or self.zone).timestamp()

    def iso(self, moment: float) -> str:
        return datetime.fromtimestamp(moment, self.zone).isoformat(timespec="seconds")


def by_role(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Role -> header. A role named twice gets `LATER+EARLIER`, so a one-column role takes LATER."""
    found: dict[str, str] = {}
    for role, header in pairs:
        found[role] = f"{header}+{found[role]}" if header and found.get(role) else header
    return found
