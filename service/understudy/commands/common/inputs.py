"""The options of the CLI commands that read a shop's orders, catalogue or browsing logs."""

import codecs
import functools
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from understudy.commands.common.options import group_of, setting, take
from understudy_models.tables.inputs import DATE_ORDERS, TABLE_KINDS, Inputs, by_role

PATH = click.Path(path_type=Path, readable=False)
_PERCENT = click.FloatRange(0, 100)


class _Source(click.ParamType):  # type: ignore[type-arg]
    name = "source"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if not isinstance(value, str | Path):
            return value  # A data frame, passed through `understudy.api`.
        return str(value) if "://" in str(value) else Path(value)


SOURCE = _Source()


class _Phrase(click.ParamType):  # type: ignore[type-arg]
    name = "text"
    envvar_list_splitter = ";"  # Split on semicolons, because headers and statuses contain spaces.

    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        return str(value)


class _RoleAndHeader(click.ParamType):  # type: ignore[type-arg]
    name = "ROLE=HEADER"
    envvar_list_splitter = _Phrase.envvar_list_splitter

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, str]:
        role, equals, header = str(value).partition("=")
        if not equals:
            self.fail(f"{value!r} should look like product_id=SKU")
        return {"user_id": "customer_id"}.get(role.strip(), role.strip()), header.strip()


def _encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
        return name and codecs.lookup(name).name.replace("-", "_")
    except LookupError:
        raise click.BadParameter(f"{name!r} is not the name of an encoding") from None


def _columns(flag: str, name: str, description: str) -> Callable[[Any], Any]:
    return setting(
        flag,
        name,
        type=_RoleAndHeader(),
        multiple=True,
        callback=lambda _context, _option, pairs: by_role(pairs),
        help=description,
    )


def _statuses(flag: str, meaning: str) -> Callable[[Any], Any]:
    description = f"A status that {meaning}; with HEADER=, in that column only."
    return setting(flag, type=_Phrase(), metavar="[HEADER=]VALUE", multiple=True, help=description)


def _table_kinds(_context: click.Context, _option: click.Parameter, given: Any) -> dict[str, str]:
    kinds = {name: kind for name, _, kind in (phrase.rpartition("=") for phrase in given)}
    if "" in kinds or not set(kinds.values()) <= set(TABLE_KINDS):
        raise click.BadParameter(f"write NAME=KIND, where KIND is one of {', '.join(TABLE_KINDS)}")
    return kinds


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Turns SIGTERM into an exception, so that temporary folders of order lines are removed."""
    terminated = False

    def interrupt(*_: object) -> None:
        nonlocal terminated
        terminated = True
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if terminated:  # Exit as terminated, even if a library caught or changed the exception.
            sys.exit(128 + signal.SIGTERM)


def _as_inputs(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def gather(**values: Any) -> None:
        given = list(map(str, values.pop("orders", ())))
        addresses = tuple(word for word in given if word == "-" or "://" in word)
        paths = tuple(Path(word) for word in given if word not in addresses)
        assume = values.get("dry_run", False)
        inputs = replace(take(Inputs, values), orders=paths, addresses=addresses, assume=assume)
        with _unwinding_on_sigterm():
            # If `understudy up` started this job, `values` already has an `inputs`, which wins.
            command(**{"inputs": inputs} | values)

    return gather


timezone = setting(
    "--timezone", default=Inputs.timezone, help="The shop's time zone, such as Europe/London."
)
catalog_inputs = group_of(
    _columns(
        "--catalog-column", "catalog_columns", "The catalogue column for a role, such as stock=Qty."
    ),
    setting(
        "--catalog-ignore",
        type=_Phrase(),
        multiple=True,
        help="A catalogue column to leave unread.",
    ),
    _statuses("--on-sale-status", "puts a product on sale"),
    _statuses("--off-sale-status", "takes a product off sale"),
    setting("--catalog-currency", help="The currency to use, if prices come in several."),
    setting("--catalog-query", help="SQL whose result is the catalogue; see docs/data.md."),
    setting("--serve-column", help="The catalogue column that holds the storefront's product ids."),
    timezone,
    setting("--date-order", type=click.Choice(list(DATE_ORDERS)), help="How to read 03/04/26."),
    setting("--encoding", callback=_encoding, help="Text files' encoding, if it is not detected."),
    setting(
        "--max-unreadable",
        type=_PERCENT,
        default=Inputs.max_unreadable,
        help="Percent of lines that may be unreadable.",
    ),
    _as_inputs,
)
order_options = group_of(
    _columns(
        "--column",
        "columns",
        "Which column is product_id, ordered_at, order_id, customer_id, quantity, status or price.",
    ),
    _statuses("--sale-status", "is a sale"),
    _statuses("--cancelled-status", "undoes a sale"),
    _statuses("--no-sale-status", "is not a sale, such as an unpaid order, a cart or a view"),
    setting(
        "--table",
        "tables",
        type=_Phrase(),
        metavar="NAME=KIND",
        multiple=True,
        callback=_table_kinds,
        help=f"What a sheet or file holds: {', '.join(TABLE_KINDS)}.",
    ),
    setting(
        "--ignore", type=_Phrase(), multiple=True, help="A column, sheet or file to leave unread."
    ),
    setting("--query", help="SQL whose result is the order lines; see docs/data.md."),
    setting("--catalog", type=SOURCE, help="The full catalogue: variants, categories and stock."),
    setting("--customer-map", type=PATH, help="A file that maps customer_id or email to user_id."),
    setting(
        "--min-match",
        type=_PERCENT,
        default=Inputs.min_match,
        help="Percent of lines that the catalogue and the customer map must know.",
    ),
    catalog_inputs,
)
event_options = group_of(
    setting("--events", type=SOURCE, multiple=True, help="A log of browsing; see docs/data.md."),
    setting("--events-query", help="SQL whose result is the log of browsing."),
    _columns(
        "--events-column", "events_columns", "The log's column for a role, such as product_id=SKU."
    ),
    setting(
        "--event-type",
        type=_Phrase(),
        multiple=True,
        help="What a further event type means: view=WORD, cart_add=WORD or other=WORD.",
    ),
)
order_inputs = group_of(
    click.argument("orders", nargs=-1, required=True, envvar="UNDERSTUDY_ORDERS"), order_options
)
dry_run = click.option("--dry-run", is_flag=True, help="Show what would change; change nothing.")
keep_rollback = click.option(
    "--keep-rollback", is_flag=True, help="For schedulers: fail rather than undo a rollback."
)
approve = click.option("--approve", is_flag=True, help="Publish even if the input looks wrong.")
