"""`report --orders`, against the arms that a real gateway gave out."""

import json
from datetime import UTC, datetime, timedelta
from math import inf

from tests.support.gateway import Gateway, publish
from tests.support.processes import free_port, understudy
from understudy.commands.report.experiments import Run, compare, latest_run
from understudy.gateway.rollouts.arms import in_holdout
from understudy.state.records.kinds import ShareChange
from understudy_models.orders.spending import Spending
from understudy_models.pseudonyms import Pseudonyms

EVERYONE = {Pseudonyms()(str(n)): Spending(1, 10.0 + n % 7) for n in range(4000)}


def test_revenue_is_compared_between_the_arms_that_shoppers_were_in(tmp_path, redis_server):
    place = ("--redis-url", redis_server.url, "--user-key", "key")
    orders, before = tmp_path / "orders.csv", datetime.now(UTC) - timedelta(hours=1)
    orders.write_text("order_id,customer_id,sku,quantity,price,ordered_at\n")
    assert "rollout holdout" in understudy("report", "--orders", orders, *place, check=False).stderr
    publish(redis_server.client, ["A"])
    understudy("rollout", "holdout", 30, *place[:2])
    with Gateway(
        tmp_path, redis_server.url, f"grpc://127.0.0.1:{free_port()}", *place[2:]
    ) as gateway:
        arms = [gateway.recommend(user_id=f"u{n}").arm for n in range(600)]
    with orders.open("a") as file:
        for n, arm in enumerate(arms):
            print(
                f"old{n},u{n},A,1,{9999 * (arm == 'holdout') + 1},{before.isoformat()}", file=file
            )
            print(
                f"{n},u{n},A,2,{5 if arm == 'holdout' else 10},{datetime.now(UTC).isoformat()}",
                file=file,
            )

    report = json.loads(understudy("report", "--orders", orders, *place, "--json").stdout)

    (found,) = report["experiments"]
    held = arms.count("holdout")
    assert (found["control"]["buyers"], found["control"]["revenue"]) == (held, held * 10)
    assert found["revenue"]["interval"][0] < 1 < found["revenue"]["interval"][1]
    assert (found["orders"]["verdict"], found["warnings"]) == ("not_enough_data", [])
    assert "not enough data yet" in understudy("report", "--orders", orders, *place).stdout
    assert "--user-key" in understudy("report", "--orders", orders, *place[:2], check=False).stderr


def test_an_experiment_has_its_own_dates():
    changes = [
        ShareChange(*change) for change in [(1, 5), (2, 0), (3, 10), (4, 20), (5, 100), (6, 0)]
    ]
    assert latest_run(changes) == Run(3, 5, [10, 20])
    assert latest_run(changes[:1]) == Run(1, inf, [5])
    assert latest_run(changes[-2:]) is None


def test_those_who_changed_arms_midway_are_left_out():
    found = compare("canary", Run(0, inf, [10, 50]), EVERYONE, str)
    assert (found.treated.name, round(found.treated.share, 3)) == ("candidate", 0.167)
    assert found.revenue.lift is None
    (warning,) = found.warnings
    assert "10%, then 50%" in warning


def test_arms_of_the_wrong_size_are_pointed_out():
    some = {s: spent for s, spent in EVERYONE.items() if not in_holdout(s, 10)}
    (warning,) = compare("holdout", Run(0, inf, [20]), some, str).warnings
    assert "wrong size" in warning
