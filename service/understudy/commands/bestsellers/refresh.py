"""Ranks a week of orders, checks the result against the live lists, and publishes it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
from redis import Redis

from understudy.commands.bestsellers import guard, releases
from understudy.commands.catalog import update as catalogs
from understudy.state.lists import Lists
from understudy.state.records import records
from understudy.state.records.kinds import Refresh
from understudy.state.redis import deployment, requirements, versions
from understudy.state.redis.connection import REDIS_ERRORS, connected
from understudy.state.redis.heads import NewerFormat
from understudy.state.redis.versions import CATALOG, LISTS, SERVED, Corrupt, Version
from understudy_models.catalog.assortment import EVERY_CATEGORY, Assortment
from understudy_models.catalog.families import LIST_DEPTH, by_category
from understudy_models.errors import UserError
from understudy_models.orders.questions import asking_together
from understudy_models.orders.reader import Orders, OrdersRead
from understudy_models.rankings.bestsellers import buyers, week_before
from understudy_models.rankings.bought_together import WEEKS, bought_together
from understudy_models.sources.fetch import fetched
from understudy_models.tables.engine import Engine, duck_engine
from understudy_models.tables.inputs import DAY, Inputs
from understudy_models.tables.read_summary import ReadSummary
from understudy_models.tables.spark import spark_engine

COMPARED_PLACES = 20


@dataclass(frozen=True)
class RefreshRequest:
    store: str
    inputs: Inputs
    as_of: str
    dry_run: bool = False
    approve: bool = False
    keep_rollback: bool = False


@dataclass(frozen=True)
class Outcome:
    as_of: str
    product_ids: list[str]  # The bestsellers, without blocked or off-sale products.
    buyers: dict[str, int]  # How many buyers each of `product_ids` had in the week.
    orders: int
    categories: int
    bought_together: int  # How many products have a bought-together list.
    changes: releases.Changes
    account: ReadSummary
    compared: bool  # False if there were no published lists to compare the new week with.
    findings: list[str]
    # If the checks refused the input: why, which lists are still served, and what to do.
    refusal: str | None
    version: str | None = None  # None if nothing was published.

    def report(self) -> dict[str, Any]:
        """Returns the object that `--json` prints."""
        return {**msgspec.to_builtins(self), "published": bool(self.version)}


def run(redis_url: str, engine: str, spark_master: str, **request: Any) -> Outcome:
    """Opens Redis and the SQL engine that the command's settings name, and calls `refresh`."""
    asked = RefreshRequest(**request)
    zone = asked.inputs.zone.key
    opened = spark_engine(spark_master, zone) if engine == "spark" else duck_engine()
    with connected(redis_url) as redis, opened as sql:
        return refresh(redis, sql, asked)


def refresh(
    redis: Redis, engine: Engine, request: RefreshRequest, clock: Callable[[], float] = time.time
) -> Outcome:
    """Refreshes the lists. Except in a dry run, records the outcome for `status` and metrics."""

    def record(note: str, *, refused: bool) -> None:
        if not request.dry_run:
            # Failing to save the record must not hide the refresh's own result.
            with suppress(*REDIS_ERRORS):
                records.add(redis, Refresh(store=request.store, refused=refused, note=note[:500]))

    requirements.check_for_job(redis)
    try:
        if request.keep_rollback:
            for kind in (LISTS, CATALOG) if request.inputs.catalog else (LISTS,):
                versions.refuse_if_rolled_back(redis, kind, request.store)
        with fetched(request.inputs) as inputs:
            outcome = _run(redis, engine, replace(request, inputs=inputs), clock)
    except (versions.Superseded, NewerFormat):
        raise  # Another refresh or a newer Understudy has written to Redis, so record nothing.
    except (UserError, *REDIS_ERRORS) as error:
        record(str(error).partition("\n")[0], refused=True)
        raise
    record("; ".join(outcome.findings), refused=bool(outcome.refusal))
    return outcome


def _run(
    redis: Redis, engine: Engine, request: RefreshRequest, clock: Callable[[], float]
) -> Outcome:
    store, inputs = request.store, request.inputs
    if not request.dry_run:
        deployment.wait_for_put_back(redis)
    with asking_together(inputs):
        change = catalogs.for_refresh(redis, store, inputs, dry_run=request.dry_run)
    was_offered, assortment = change.before, change.after

    orders = Orders(engine, replace(inputs, min_match=0) if request.approve else inputs)
    as_of = _as_of(request, orders, clock())
    start = week_before(as_of, inputs.zone)
    read = orders.read_sales(start, as_of, assortment, history_from=as_of - WEEKS * 7 * DAY)
    account = read.summary
    change.note(account)
    bought = buyers(read.sales)
    ranking = list(bought)
    lists = _lists(read, as_of, ranking, assortment)

    # The live lists are read last, so that the comparison includes anything published meanwhile.
    live_id, live = _live_lists(redis, store)
    live_lists = releases.lists_of(live)
    week = guard.Week(as_of, account.orders, len(ranking))
    live_about = live.manifest.about if live else {}
    live_week = guard.Week.of_release(live_about)
    end = datetime.fromtimestamp(min(as_of, clock()), inputs.zone)
    live_days = guard.days_of_release(live_about)
    days = guard.recent_days(read.orders_per_day(inputs.zone), live_days, end)
    if ranking:
        findings = list(guard.week_findings(week, live_week, clock()))
        findings += guard.missing_days(days, live_days, end)
        if live_lists:
            findings += _wrong_file(live_lists, ranking, orders, assortment)
        findings += change.findings
        advice = "" if request.approve else "If the input is right, run again with --approve."
    else:
        between = f"{inputs.iso(start)} and {inputs.iso(as_of)}"
        findings = [f"no sales between {between}{account.why_none_counted()}"]
        advice = _empty_week_advice(orders, inputs, start)

    product_ids = releases.served(redis, store, lists, assortment)
    before = releases.served(redis, store, live_lists, was_offered)
    outcome = Outcome(
        as_of=inputs.iso(as_of),
        product_ids=product_ids,
        buyers={product: bought[product] for product in product_ids},
        orders=account.orders,
        categories=len(lists.bestsellers.keys() - {EVERY_CATEGORY}),
        bought_together=len(lists.bought_together),
        changes=releases.changes(before, product_ids, COMPARED_PLACES),
        account=account,
        compared=live is not None,
        findings=findings,
        refusal=_refusal(findings, live, advice) if findings and advice else None,
    )
    if outcome.refusal or request.dry_run:
        return outcome

    about = {
        "input": inputs.name,
        "lines": account.lines,
        "as_of": outcome.as_of,
        # `--as-of latest` can be hours in the future. Capping the time keeps the next run with
        # `--as-of now` from being refused as older.
        "sales_until": min(as_of, clock()),
        "orders": week.orders,
        "usual_orders": guard.usual_orders(week, None if findings else live_week),
        "products": week.products,
        "daily_orders": {day.isoformat(): count for day, count in days.items()},
        "approved": findings,
    }
    new = [Version.pack(LISTS, store, live_id, about, {SERVED: lists.encode()})]
    versions.publish(redis, new + change.versions())
    return replace(outcome, version=new[0].manifest.id)


def _lists(
    read: OrdersRead, as_of: float, ranking: list[str], assortment: Assortment | None
) -> Lists:
    overall = {EVERY_CATEGORY: ranking[:LIST_DEPTH]}
    bestsellers = by_category(ranking, assortment) if assortment else overall
    return Lists(as_of, bestsellers, bought_together(read, as_of) if ranking else {})


def _live_lists(redis: Redis, store: str) -> tuple[str | None, Version | None]:
    """Returns the id and content of the published lists. Damaged content is returned as None, so
    that a refresh can replace it.
    """
    version_id = versions.live_id(redis, LISTS, store)
    try:
        version = versions.fetch(redis, LISTS, store, version_id) if version_id else None
        if version:
            version.part(SERVED)
    except Corrupt:
        version = None
    return version_id, version


def _as_of(request: RefreshRequest, orders: Orders, now: float) -> float:
    if request.as_of == "latest":
        return orders.latest() or int(now)
    return int(now if request.as_of == "now" else request.inputs.moment(request.as_of))


def _wrong_file(
    live: Lists, ranked: list[str], orders: Orders, assortment: Assortment | None
) -> list[str]:
    served_id = assortment.served_id if assortment else str
    leaders = [served_id(i) for i in live.bestsellers.get(EVERY_CATEGORY, [])[: guard.LEADERS]]
    # The current bestsellers have nearly always sold this week too. Look for them in this week's
    # sales first, and scan the whole export only if too few are found.
    if not guard.strangers(leaders, set(ranked), "the week"):
        return []
    return guard.strangers(leaders, set(map(served_id, orders.products())), "the input")


def _empty_week_advice(orders: Orders, inputs: Inputs, start: float) -> str:
    latest = orders.latest()
    if latest is None or latest > start:
        return "Check the export, --as-of and --timezone. An empty week is never published."
    return (
        f"The input's last order is from {inputs.iso(latest - 1)[:10]}: has the feed stalled? "
        "To publish its last week all the same, marked with its true age, pass --as-of latest."
    )


def _refusal(findings: list[str], live: Version | None, advice: str) -> str:
    still = "Nothing is live yet."
    if live:
        week = live.manifest.about.get("as_of", "an unknown time")
        still = f"Still live: version {live.manifest.id}, the week before {week}."
    return f"refused: {'; '.join(findings)}.\n{still}\n{advice}"
