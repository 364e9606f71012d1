"""The settings that decide what a widget shows, shared by `serve` and `export`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common.listening import Number, stale_after_days
from understudy.commands.common.options import Json, group_of, setting, take
from understudy.core.defaults import DEFAULT_STORE
from understudy.state.configured import ConfiguredRestrictions
from understudy_models.errors import UserError

if TYPE_CHECKING:
    from understudy.gateway.settings import ShelfSettings

_IDS = Json(list[str | int])
shelf_options = group_of(
    stale_after_days,
    setting(
        "--new-for-days",
        type=Number(0),
        default=60,
        help="Days for which a product counts as a new arrival.",
    ),
    setting(
        "--chains",
        type=Json(dict[str, list[str]]),
        default="{}",
        help='A placement\'s fallbacks, in order: {"related": ["bestsellers"]}.',
    ),
    setting(
        "--default-locale",
        default="en",
        help="The locale to use when a request's locale has no titles.",
    ),
    setting(
        "--titles",
        type=Json(dict[str, dict[str, str]]),
        default="{}",
        help='Widget titles by locale: {"fr": {"for_you": "Pour vous"}}.',
    ),
    setting(
        "--curated",
        type=Json(list[str] | dict[str, list[str]]),
        default="[]",
        help='The last fallback: ["A", "B"] for the default store, or {"STORE": ["A", "B"]}.',
    ),
    setting(
        "--blocked", type=_IDS, default="[]", help='Products to serve in no store: ["A", "B"].'
    ),
    setting("--switched-off", is_flag=True, help="Ask no model, in any store."),
)


def take_restrictions(
    context: click.Context, given: dict[str, Any]
) -> Callable[[], ConfiguredRestrictions]:
    """Removes `blocked` and `switched_off` from `given`. Returns a function that reads both
    settings afresh, so that edits to the settings file apply without a restart.
    """

    def fixed(name: str) -> Any:
        """Returns the value from a flag or an environment variable. Returns False for a value from
        the settings file, because that file is re-read at each poll.
        """
        value, source = given.pop(name), context.get_parameter_source(name)
        return source is not click.core.ParameterSource.DEFAULT_MAP and value

    at_start = _restrictions(fixed("blocked") or [], fixed("switched_off"))
    return partial(_read_restrictions, context.meta.get("config"), at_start)


def take_shelf_settings(context: click.Context, given: dict[str, Any]) -> "ShelfSettings":
    """Removes the options for widget content from `given`, and returns them validated."""
    from understudy.gateway.settings import ShelfSettings

    given["read_restrictions"] = take_restrictions(context, given)
    if not isinstance(given["curated"], dict):
        given["curated"] = {DEFAULT_STORE: given["curated"]}
    settings = take(ShelfSettings, given)
    settings.check()
    return settings


def _read_restrictions(
    config: Path | None, restrictions: ConfiguredRestrictions
) -> ConfiguredRestrictions:
    """Adds the settings file's current `blocked` and `switched_off` values to `restrictions`, which
    came from flags and environment variables at start-up.
    """
    from understudy.cli import understudy
    from understudy.commands.common.config_file import read_levels

    for values in read_levels(config, understudy, ["serve"]) if config else []:
        if '"blocked":' in values.get("curated", ""):
            raise UserError(f"--config {config}: move `blocked` above [curated]; it is no store")
        try:
            blocked = _IDS(values.get("blocked", "[]"))
            restrictions |= _restrictions(blocked, click.BOOL(values.get("switched_off", False)))
        except click.BadParameter as error:
            raise UserError(f"--config {config}: blocked or switched_off: {error}") from None
    return restrictions


def _restrictions(blocked: list[str | int], switched_off: bool) -> ConfiguredRestrictions:
    return ConfiguredRestrictions(frozenset(map(str, blocked)), switched_off)
