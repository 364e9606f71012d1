"""`understudy report`: prints what was served, its click rates, and revenue in A/B tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from understudy.commands.common import options
from understudy.commands.common.inputs import order_options
from understudy.commands.common.listening import Number
from understudy.commands.common.options import setting
from understudy.commands.common.read_summary import print_summary
from understudy.commands.common.terminal import say
from understudy.core.defaults import DEFAULT_STORE
from understudy_models.tables.inputs import Inputs

if TYPE_CHECKING:
    from understudy.commands.report.chat import LanguageModel
    from understudy.commands.report.experiments import Experiment
    from understudy.commands.report.served import Report


def _labels(_context: click.Context, _option: click.Parameter, pairs: list[str]) -> dict[str, str]:
    if not all(re.match(r"[A-Za-z]\w*=", pair, re.ASCII) for pair in pairs):
        raise click.BadParameter("it should look like namespace=shop")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@options.secret_url(
    "--prometheus-url", "http://127.0.0.1:9090", "The Prometheus that scrapes the gateways."
)
@setting(
    "--prometheus-token", default="", show_default=False, help="A bearer token for Prometheus."
)
@setting(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_labels,
    help="Only the gateways with this target label; repeatable.",
)
@click.option(
    "--days",
    type=click.IntRange(1, 366),
    default=7,
    show_default=True,
    help="How many days to report.",
)
@click.option(
    "--last-day",
    type=click.DateTime(["%Y-%m-%d"]),
    help="The last day to include.  [default: today]",
)
@setting("--store", help="Only this store.  [default: all; with --orders, `default`]")
@click.option("--orders", multiple=True, metavar="ORDERS", help="Compare revenue between arms.")
@options.group_of(options.redis_url, options.user_key, order_options)
@setting(
    "--llm-url",
    show_default=False,
    help="An OpenAI-compatible API that picks the report's key facts.",
)
@setting("--llm-model", help="The model's name at --llm-url.")
@setting("--llm-token", default="", show_default=False, help="A bearer token for --llm-url.")
@setting(
    "--llm-timeout", type=Number(0.001, 3600), default=30, help="Seconds to wait for --llm-url."
)
@options.as_json
def report(inputs: Inputs, as_json: bool, **given: Any) -> None:
    """What each source served and how often it was clicked; with --orders, what it earned."""
    model = _language_model(given)
    experiments = _experiments(inputs, given) if inputs.orders or inputs.addresses else []
    if model:
        _narrate(model, inputs, given, experiments, as_json)
    elif experiments and as_json:
        options.print_json({"source": "orders", "experiments": [*map(asdict, experiments)]})
    elif experiments:
        say(_text(None, experiments))
    elif as_json:
        options.print_json(asdict(_served(inputs, given)))
    else:
        say(_text(_served(inputs, given), []))


def _served(inputs: Inputs, given: dict[str, Any]) -> "Report":
    from understudy.commands.common.monitoring import Prometheus
    from understudy.commands.report.served import read_report

    last = given["last_day"] or datetime.now(inputs.zone)
    if not 2000 <= last.year < 2200:
        raise click.BadParameter("it is outside the years 2000 to 2199", param_hint="--last-day")
    prometheus = Prometheus(given["prometheus_url"], given["prometheus_token"])
    return read_report(
        prometheus, given["labels"], given["store"], last.date(), given["days"], inputs.zone
    )


def _experiments(inputs: Inputs, given: dict[str, Any]) -> list["Experiment"]:
    from understudy.commands.report.experiments import read_experiments
    from understudy_models.pseudonyms import Pseudonyms

    store, pseudonyms, found = given["store"] or DEFAULT_STORE, Pseudonyms(given["user_key"]), []
    for experiment, summary in read_experiments(given["redis_url"], store, pseudonyms, inputs):
        print_summary(summary)
        found.append(experiment)
    return found


def _language_model(given: dict[str, Any]) -> "LanguageModel | None":
    if not (url := given["llm_url"]):
        return None
    from understudy.commands.report.chat import LanguageModel
    from understudy.commands.report.narrator import RULE_FALLBACK

    if not url.startswith(("http://", "https://")):
        raise click.BadParameter("it begins with http:// or https://", param_hint="--llm-url")
    if given["llm_model"] in (None, "", RULE_FALLBACK):
        raise click.UsageError("--llm-url needs --llm-model, the model's name")
    return LanguageModel(url, given["llm_model"], given["llm_token"], given["llm_timeout"])


def _narrate(
    model: "LanguageModel",
    inputs: Inputs,
    given: dict[str, Any],
    experiments: list["Experiment"],
    as_json: bool,
) -> None:
    from understudy.commands.common.monitoring import MonitoringError
    from understudy.commands.report.facts import facts_of
    from understudy.commands.report.narrator import narrate
    from understudy.runtime.event_log import EventLog

    served, missing = None, None
    try:
        served = _served(inputs, given)
    except MonitoringError as error:
        missing = f"No counts or click rates: {error}"
    with EventLog() as log:
        narration = narrate(model, facts_of(served, experiments), log)
    source, notes = narration.source, [missing] if missing else []
    if as_json:
        figures = _figures(served, experiments)
        options.print_json(asdict(narration) | {"figures": figures, "missing": missing})
    elif narration.text:
        credit = f"Understudy worded the facts; {source} chose and ordered them"
        say([*narration.text.splitlines(), "", f"{credit} ({narration.verdict}).", *notes])
    else:
        heading = f"source: {source} ({narration.fallback_reason}). These are the figures alone."
        cause = f"{model.name}: {narration.fallback_detail}"
        say([heading, cause, *notes, "", *_text(served, experiments)])


def _figures(served: "Report | None", experiments: Sequence["Experiment"]) -> dict[str, Any]:
    """Returns the figures behind the report's sentences. An unknown figure is None."""
    from understudy.commands.report.served import ServedReport

    known = asdict(served) if served else {}
    return {
        "summary": known.get("summary") or {field.name: None for field in fields(ServedReport)},
        "trend": {"days": known.get("days")},
        "comparison": {
            "clicks": known["comparisons"] if known.get("click_days") else None,
            "experiments": [*map(asdict, experiments)] or None,
        },
    }


def _text(served: "Report | None", experiments: Sequence["Experiment"]) -> Iterator[str]:
    from understudy.commands.report.text import experiment_text, served_text

    parts = [served_text(served)] if served else []
    for number, part in enumerate([*parts, *map(experiment_text, experiments)]):
        yield from ("", *part) if number else part


COMMANDS: list[click.Command] = [report]
