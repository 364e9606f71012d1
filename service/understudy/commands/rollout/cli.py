"""`understudy rollout`: the stages by which a candidate model takes over."""

from typing import Any

import click

from understudy.commands.common import options
from understudy.commands.common.listening import Number
from understudy.commands.common.options import group_of
from understudy.commands.common.terminal import printable
from understudy.commands.controls.cli import point_out_unknown_store

_place = group_of(options.redis_url, options.store)


@click.group()
def rollout() -> None:
    """Roll out a second model (--candidate-url) in stages, or keep a holdout group."""


@rollout.command()
@_place
def shadow(redis_url: str, store: str) -> None:
    """Send the candidate copies of requests, and show nobody its answers."""
    _set_stage(redis_url, store, "shadow")


@rollout.command()
@click.argument("percent", type=Number(0.01, 100))
@_place
def canary(percent: float, redis_url: str, store: str) -> None:
    """Show the candidate's answers to this share of shoppers."""
    _set_stage(redis_url, store, "canary", percent)


@rollout.command()
@_place
def live(redis_url: str, store: str) -> None:
    """Show everyone the candidate's answers."""
    _set_stage(redis_url, store, "live", 100)


@rollout.command()
@_place
def off(redis_url: str, store: str) -> None:
    """Stop asking the candidate."""
    _set_stage(redis_url, store, "off")


@rollout.command()
@click.argument("percent", type=Number(0, 100))
@_place
def holdout(percent: float, redis_url: str, store: str) -> None:
    """Give this share of signed-in shoppers the bestsellers in place of any model; 0 ends it."""
    from understudy.state.records import records
    from understudy.state.records.kinds import Holdout
    from understudy.state.redis.connection import connected

    with connected(redis_url) as redis:
        record = Holdout(store=store, percent=percent)
        records.add(redis, record, action=f"rollout holdout {percent:g}")
        point_out_unknown_store(redis, store)
    state = f"holds out {percent:g}% of signed-in shoppers" if percent else "has no holdout"
    click.echo(f"Store {store!r} {state}. `understudy report --orders ORDERS` compares the arms.")


@rollout.command()
@_place
@options.as_json
def show(redis_url: str, store: str, as_json: bool) -> None:
    """Print the rollout's stage, and the two models' results side by side."""
    from understudy.commands.rollout.summary import describe
    from understudy.state.redis.connection import connected

    with connected(redis_url) as redis:
        report = describe(redis, store)
    if as_json:
        options.print_json(report)
    else:
        click.echo("\n".join(map(printable, _lines(report))))


def _set_stage(redis_url: str, store: str, stage: str, percent: float = 0) -> None:
    from understudy.state.records import records
    from understudy.state.records.kinds import RolloutStage
    from understudy.state.redis.connection import connected

    record = RolloutStage(store=store, stage=stage, percent=percent)
    stage += f" {percent:g}" if stage == "canary" else ""
    with connected(redis_url) as redis:
        records.add(redis, record, action=f"rollout {stage}")
        point_out_unknown_store(redis, store)
    click.echo(f"Store {store!r} is at stage {stage}. `understudy rollout show` compares the two.")


def _lines(report: dict[str, Any]) -> list[str]:
    share = f" {report['percent']:g}%" if report["stage"] == "canary" else ""
    since = f", set by {report['by']} at {report['since']}" if report["since"] else ""
    lines = [f"Stage: {report['stage']}{share}{since}", *filter(None, [report["reason"]])]
    if report["holdout_percent"]:
        lines.append(f"Holdout: {report['holdout_percent']:g}% of signed-in shoppers")
    if report["candidate_name"] is None:
        unseen = "No gateway with a --candidate-url has taken this stage up yet."
        return lines if report["stage"] == "off" else [*lines, unseen]
    sides = report["current"], report["candidate"]
    outcomes = sorted({outcome for side in sides for outcome in side["outcomes"]})
    rates = [side["unhealthy_rate"] for side in sides]
    rows = [
        ("", "current", report["candidate_name"]),
        ("requests", *(side["requests"] for side in sides)),
        *((f"  {o}", *(side["outcomes"].get(o, 0) for side in sides)) for o in outcomes),
        ("unhealthy", *("no data" if rate is None else f"{rate:.1%}" for rate in rates)),
    ]
    return lines + [f"{name:<18}{left:>12}  {right:>12}" for name, left, right in rows]


COMMANDS: list[click.Command] = [rollout]
