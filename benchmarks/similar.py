"""`similar`: its quality on products that have not sold, and its speed on a large catalogue."""

import time

import click
import numpy as np
import pandas as pd

from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.rankings.similar import Similar

FEES = "POST|DOT|C2|M|m|D|S|B|CRUK|BANK CHARGES|AMAZONFEE|gift_.*"
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


@click.group()
def main() -> None:
    pass


def retail_lines(path: str) -> pd.DataFrame:
    lines = pd.read_csv(path, dtype={"StockCode": str}, parse_dates=["InvoiceDate"])
    lines = lines.dropna(subset="CustomerID").query("Quantity > 0 and UnitPrice > 0")
    return lines[~lines.StockCode.str.fullmatch(FEES)]


def catalog_of(lines: pd.DataFrame) -> Assortment:
    facts = lines.groupby("StockCode").agg({"Description": "first", "UnitPrice": "median"})
    return Assortment.of(Product(i, title=title, price=p) for i, title, p in facts.itertuples())


def scores_at(lines: pd.DataFrame, cut: pd.Timestamp) -> dict[str, float]:
    """NDCG@10 of the rest of an order, given a product of it that had not sold before the cut."""
    known = lines[lines.InvoiceDate < cut + pd.Timedelta(days=14)]
    past, later = known[known.InvoiceDate < cut], known[known.InvoiceDate >= cut]
    week = past[past.InvoiceDate >= cut - pd.Timedelta(days=7)]
    bestsellers = list(week.groupby("StockCode").CustomerID.nunique().nlargest(10).index)
    index, sold = Similar(catalog_of(known)), set(past.StockCode)
    every, only_sold = index.among(None), index.among(np.isin(index.product_ids, list(sold)))
    rows = []
    for order in later.groupby("InvoiceNo").StockCode.agg(set):
        for given in order - sold if len(order) > 1 else ():
            shelves = {
                "similar": every.rank([given], 10)[0],
                "similar, of what had sold": only_sold.rank([given], 10)[0],
                "bestsellers": bestsellers,
            }
            best = DISCOUNTS[: len(order) - 1].sum()
            rows.append(
                {
                    name: sum(d for d, i in zip(DISCOUNTS, ids, strict=False) if i in order) / best
                    for name, ids in shelves.items()
                }
                | {"full shelves": len(shelves["similar"]) == 10}
            )
    return pd.DataFrame(rows).mean().to_dict() | {"cases": len(rows)}


@main.command()
@click.argument("online_retail")
@click.argument("cuts", nargs=-1, required=True)
def quality(online_retail: str, cuts: tuple[str, ...]) -> None:
    lines = retail_lines(online_retail)
    table = pd.DataFrame({cut: scores_at(lines, pd.Timestamp(cut)) for cut in cuts})
    click.echo(table.assign(mean=table.mean(axis=1)).round(3))


def generated(count: int) -> list[Product]:
    """Titles of six words out of 30,000, some far commoner than others, and a part number."""
    random = np.random.default_rng(0)
    odds = 1 / np.arange(5, 30_005)
    titles = random.choice(len(odds), (count, 6), p=odds / odds.sum()).tolist()
    aisles = [(f"C{n % 20}", f"C{n % 20} > {n}") for n in range(500)]
    return [
        Product(
            f"P{n}",
            aisles[n % 499],
            title=" ".join(f"word{w}" for w in title) + f" X{n}",
            brand=f"brand {n % 2003}",
            price=1 + n % 97,
        )
        for n, title in enumerate(titles)
    ]


@main.command()
@click.option("--products", default=500_000)
def speed(products: int) -> None:
    listed = generated(products)
    index = None
    for what in ("first build", "one more product"):
        assortment, start = Assortment.of(listed), time.process_time()
        index = Similar(assortment, previous=index)
        click.echo(f"{what}: {time.process_time() - start:.2f} s of CPU")
        listed.append(Product(what, title="word1 word2"))
    assert index
    rows = np.arange(len(index.product_ids))
    for first, (what, one_in) in enumerate({"all": 1, "1 in 100": 100, "1 in 5,000": 5000}.items()):
        shelves = index.among(rows % one_in == 0)
        asked = index.product_ids[first :: max(3, products // 500)]
        for state in ("cold", "warm"):
            start = time.process_time()
            shown = sum(len(shelves.rank([given], 10)[0]) for given in asked) / len(asked)
            each = (time.process_time() - start) / len(asked) * 1e6
            click.echo(f"{what} allowed, {state}: {each:.0f} us for {shown:.1f} products")


if __name__ == "__main__":
    main()
