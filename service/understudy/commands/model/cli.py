"""`understudy model train`, `evaluate`, `history` and `rollback`."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from understudy.commands.common import options
from understudy.commands.common.inputs import event_options, keep_rollback, order_options
from understudy.commands.common.options import print_json, setting
from understudy.commands.common.read_summary import print_summary
from understudy.commands.common.terminal import say
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.bucket import ModelRoot
from understudy_models.tables.inputs import Inputs

if TYPE_CHECKING:
    from understudy_models.recommender.evaluate.evaluation import Score

_models = click.argument(
    "models", metavar="DIR", envvar="UNDERSTUDY_MODELS", type=options.ModelFolder(exists=True)
)
_learning_inputs = options.group_of(
    click.argument("orders", nargs=-1, envvar="UNDERSTUDY_ORDERS"), event_options, order_options
)
_until = click.option("--until", metavar="DATE", help="Use only orders and events before this.")
_forgetting = options.group_of(
    setting(
        "--redis-url", help="Use this Redis's catalogue and events, without forgotten shoppers."
    ),
    options.store,
    options.user_key,
)


@click.group()
def model() -> None:
    """Train, evaluate and serve the built-in model."""


@model.command()
@_learning_inputs
@setting(
    "--out",
    required=True,
    type=options.ModelFolder(writable=True),
    help="The model folder or s3://BUCKET/PREFIX, which `model serve` follows.",
)
@_until
@click.option("--approve", is_flag=True, help="Make the model live even if it fails the checks.")
@keep_rollback
@_forgetting
@options.as_json
def train(
    inputs: Inputs,
    out: ModelRoot,
    until: str | None,
    approve: bool,
    keep_rollback: bool,
    redis_url: str | None,
    store: str,
    user_key: str,
    as_json: bool,
) -> None:
    """Train the store's next model on ORDERS and on browsing, and make it live."""
    from understudy.commands.model import training

    started = time.monotonic()

    def progress(step: str) -> None:
        say([f"[{time.monotonic() - started:3.0f} s] {step}"], err=True)

    pseudonyms = Pseudonyms(user_key)
    request = training.TrainingRequest(inputs, until, store, pseudonyms, redis_url, keep_rollback)
    report = training.run(request, out, approve=approve, progress=progress, on_read=print_summary)
    if as_json:
        print_json(report)
    else:
        state = "is live" if report["live"] else "is not live"
        say([f"{report['version']} of store {store!r} {state}: {_in_words(report)}"])
    if not report["live"]:
        raise UserError(
            f"{report['version']} {report['objection']}; to use it anyway, run again with "
            f"--approve, or run `understudy model rollback DIR {report['version']}`"
        )


@model.command()
@_learning_inputs
@_until
@click.option(
    "--cut",
    "cuts",
    multiple=True,
    metavar="DATE",
    help="Train before DATE and test on the 14 days after.  [default: the last three fortnights]",
)
@setting(
    "--models",
    type=options.ModelFolder(exists=True),
    help="Also use the sessions that training has kept in this model folder.",
)
@click.option(
    "--chart",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Save a chart as a .png, .svg or .pdf file.",
)
@_forgetting
@options.as_json
def evaluate(
    inputs: Inputs,
    until: str | None,
    cuts: tuple[str, ...],
    models: ModelRoot | None,
    chart: Path | None,
    redis_url: str | None,
    store: str,
    user_key: str,
    as_json: bool,
) -> None:
    """Compare the model with the bestsellers and simple methods, on held-out weeks."""
    from understudy.commands.model import evaluation, training

    if chart:
        _check_chart(chart)
    request = training.TrainingRequest(inputs, until, store, Pseudonyms(user_key), redis_url)
    found = evaluation.run(request, cuts, models, lambda step: say([step], err=True), print_summary)
    scores = found.scores
    if as_json:
        print_json(found._asdict() | {"scores": list(map(_plain, scores))})
    else:
        say(score_table(scores))
    if chart:
        from understudy.commands.model.evaluation_chart import save_chart

        save_chart(scores, chart)
        say([f"Saved {chart}"], err=True)


@model.command()
@_models
@options.store
@options.as_json
def history(models: ModelRoot, store: str, as_json: bool) -> None:
    """List the store's models in DIR, and who trained or rolled back which."""
    from understudy_models.recommender import folder

    live, kept = folder.live_name(models, store), folder.kept(models, store)
    changes = folder.history(models, store)
    if as_json:
        versions = [{"version": m.name, "trained_at": m.trained_at, **m.about} for m in kept]
        entries = msgspec.to_builtins(changes)
        print_json({"store": store, "live": live, "versions": versions, "history": entries})
    elif not kept:
        say([f"Store {store!r} has no models in {models}."])
    else:
        say(f"{m.name}{' (live)' * (m.name == live)}: {_in_words(m.about)}" for m in kept)
        click.echo()
        for change in changes:
            when = datetime.fromtimestamp(change.at, UTC).isoformat(timespec="seconds")
            say([f"{when}  {change.action:<8}  {change.version}  by {change.by}"])


@model.command()
@_models
@click.argument("version", required=False)
@options.store
@options.as_json
def rollback(models: ModelRoot, version: str | None, store: str, as_json: bool) -> None:
    """Make VERSION live, or else the model that was live before this one."""
    from understudy.older_formats.model_folder import upgraded
    from understudy.state.redis.history import operator
    from understudy_models.recommender import folder

    target = folder.roll_back(models, store, operator(), version, upgraded)
    if as_json:
        print_json({"store": store, "version": target.name, "live": True, **target.about})
    else:
        say([f"{target.name} of store {store!r} is live: {_in_words(target.about)}"])


def _check_chart(chart: Path) -> None:
    if not find_spec("matplotlib"):
        raise UserError("--chart needs matplotlib: pip install matplotlib")
    if chart.suffix.lower() not in (".png", ".svg", ".pdf") or not chart.parent.is_dir():
        raise UserError("--chart must be a .png, .svg or .pdf file in a folder that exists")


def _in_words(about: dict[str, Any]) -> str:
    browsing = f"{about['sessions']:,} sessions, " if about.get("sessions") else ""
    if not about["last_order"]:
        return f"{browsing}{about['viewed_products']:,} products, no orders"
    check = about["held_out"]
    quality = (
        f"NDCG@10 on held-out weeks {check['model']:.3f}, bestsellers {check['bestsellers']:.3f}"
        if check
        else "too few shoppers came back to compare it with the bestsellers"
    )
    size = f"{about['shoppers']:,} shoppers, {about['products']:,} products"
    return f"{browsing}{size}, orders to {about['last_order'][:10]}; {quality}"


def _plain(score: "Score") -> dict[str, Any]:
    estimates = {"ndcg": score.ndcg._asdict(), "behind_model": score.behind_model._asdict()}
    return score._asdict() | estimates


def score_table(scores: Sequence["Score"]) -> Iterator[str]:
    task = None
    for score in scores:
        ndcg, gap = score.ndcg, score.behind_model
        lead = f"{gap.mean:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})"
        if score.task != task:
            # Each task's first row is the model itself, so it has no lead to show.
            task, lead = score.task, ""
            yield from ("", f"{task}, {score.cases:,} cases")
            yield f"{'':<31}{'NDCG@10 (95%)':<24}Hit rate  Coverage  The model's lead (95%)"
        value = f"{ndcg.mean:.3f} ({max(ndcg.low, 0):.3f} to {min(ndcg.high, 1):.3f})"
        shares = f"{score.hit_rate:>8.3f}{score.coverage:>10.1%}"
        yield f"  {score.method:<29}{value:<24}{shares}  {lead}".rstrip()


COMMANDS: list[click.Command] = [model]
