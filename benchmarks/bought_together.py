"""NDCG@10 of `related` through the real gateway while the model is down.

    python -m benchmarks.bought_together --online-retail online_retail.csv.gz
    python -m benchmarks.bought_together --ta-feng ta_feng.csv.zip

The cuts and the cases are those of benchmarks/quality.py. Needs redis-server.
"""

import tempfile
from collections import Counter
from pathlib import Path

import click

from benchmarks.quality import FILE, online_retail, ta_feng
from tests.support.gateway import Gateway, ids
from tests.support.processes import RedisServer, free_port
from understudy import api
from understudy_models.orders.purchases import read_purchases
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.evaluate import evaluation, holdout
from understudy_models.recommender.train.history import between
from understudy_models.tables.inputs import DAY, Inputs

MOST_CASES = 3000


def measure(orders, dates, folder):
    inputs = Inputs((folder / "orders.csv",))
    orders.to_csv(inputs.orders[0], index=False)
    purchases = read_purchases(inputs, Pseudonyms())
    names = purchases.product_ids
    number = {name: i for i, name in enumerate(names)}
    marks, sources = {}, Counter()
    with RedisServer(folder) as redis:
        best = {}
        for day in dates:
            report = api.refresh(inputs.orders, as_of=day, store=day, redis_url=redis.url)
            best[day] = [number[name] for name in report["product_ids"][:200]]
        with Gateway(folder, redis.url, f"grpc://127.0.0.1:{free_port()}") as gateway:

            def served(day, case):
                given = [names[i] for i in case.given[:100]]
                answer = gateway.recommend(store=day, placement="related", product_ids=given)
                sources[answer.source] += 1
                return [number[name] for name in ids(answer)]

            def bestsellers(day, case):
                return [i for i in best[day] if i not in case.given]

            for day in dates:
                gateway.until(ids, store=day, placement="bestsellers")
                cut = inputs.moment(day)
                future = between(purchases, cut, cut + evaluation.HORIZON_DAYS * DAY)
                for task, half in (("one product", False), ("half an order", True)):
                    cases = holdout.cart_cases(future, MOST_CASES, half=half)
                    for method in (served, bestsellers):
                        values = holdout.ndcg(cases, [method(day, case) for case in cases])
                        marks.setdefault((task, method.__name__), []).append(values)
    for (task, method), cuts in marks.items():
        mean, low, high = holdout.estimate(cuts)
        print(f"Given {task}, {method}: {mean:.3f} ({low:.3f} to {high:.3f})")
    print(dict(sources))


@click.command(help=__doc__, no_args_is_help=True)
@click.option("--online-retail", type=FILE)
@click.option("--ta-feng", type=FILE)
def main(**paths):
    for read in (online_retail, ta_feng):
        if path := paths[read.__name__]:
            print(read.__name__)
            with tempfile.TemporaryDirectory() as folder:
                measure(*read(path), Path(folder))


if __name__ == "__main__":
    main()
