"""A catalogue and a log of browsing to go with Online Retail's orders, which have neither."""

import zlib

import numpy as np
import pandas as pd

_VISITS, _VIEWS_PER_VISIT = 8000, 12


def order_lines(orders):
    lines = pd.read_csv(orders, dtype=str).dropna(subset="CustomerID")
    return lines[~lines["Quantity"].str.startswith("-") & lines["StockCode"].str.match(r"\d")]


def ending_yesterday(orders):
    lines = pd.read_csv(orders, dtype=str)
    dates = pd.to_datetime(lines["InvoiceDate"])
    days = (pd.Timestamp.now() - dates.max()).days - 1
    return lines.assign(InvoiceDate=dates + pd.Timedelta(days=days))


def catalog(lines, size=0):
    """Titles and prices are the orders'; the rest gives filters real work.

    Made-up products, which nobody has bought or viewed, bring the catalogue up to `size`.
    """
    sold = lines.drop_duplicates("StockCode", keep="last")
    products = pd.DataFrame(
        {"product_id": sold["StockCode"], "title": sold["Description"], "price": sold["UnitPrice"]}
    )
    random, missing = np.random.default_rng(0), max(0, size - len(products))
    words = " ".join(products["title"]).split()
    made_up = {
        "product_id": [f"N{n}" for n in range(missing)],
        "title": map(" ".join, random.choice(words, (missing, 4)).tolist()),
        "price": random.choice(products["price"], missing),
    }
    products = pd.concat([products, pd.DataFrame(made_up)], ignore_index=True)
    number = products["product_id"].map(lambda code: zlib.crc32(code.encode()))
    return products.assign(
        category="c" + (number % 101).astype(str),
        brand="b" + (number % 103).astype(str),
        in_stock=number % 20 > 0,
        added_at=pd.Timestamp.now().floor("D") - pd.to_timedelta(1 + number % 365, "D"),
    )


def views(lines):
    """Each of the latest orders stands for a guest who viewed its first products."""
    latest = lines[lines["InvoiceNo"].isin(lines["InvoiceNo"].unique()[-_VISITS:])]
    viewed = latest.groupby("InvoiceNo").head(_VIEWS_PER_VISIT)
    seconds = pd.to_timedelta(viewed.groupby("InvoiceNo").cumcount(), "s")
    return pd.DataFrame(
        {
            "visitor_id": viewed["InvoiceNo"],
            "product_id": viewed["StockCode"],
            "event_type": "view",
            "timestamp": pd.to_datetime(viewed["InvoiceDate"]) + seconds,
        }
    )
