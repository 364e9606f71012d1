"""python -m benchmarks.speed ONLINE_RETAIL.csv.gz: the serving figures of docs/measurements.md."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.background import jobs, writers
from benchmarks.speed.bench import CATALOG_SIZES, Bench
from benchmarks.speed.headline import headline, latency
from benchmarks.speed.overload import overload
from benchmarks.speed.pages import pages
from benchmarks.speed.shapes import shapes
from benchmarks.speed.shopper_calls import shopper_calls
from benchmarks.speed.width import width

SECTIONS = {
    section.__name__: section
    for section in (headline, latency, pages, shapes, writers, jobs, overload, shopper_calls, width)
}
BY_DEFAULT = {"small": list(SECTIONS), "large": ["pages", "shapes", "writers"]}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("orders", type=Path, help="UCI Online Retail, as CSV")
parser.add_argument("--only", nargs="+", choices=SECTIONS, help="run only these sections")
parser.add_argument("--shop", choices=CATALOG_SIZES, help="large has 200,000 products")
parser.add_argument("--rounds", type=int, default=3, help="turns per stack; the median counts")
parser.add_argument("--seconds", type=float, default=1, help="the length of one turn")
parser.add_argument("--chart", type=Path, help="where to save the overload plot")
parser.add_argument("--models", type=Path, help="keep the trained models here, for the next run")
given = parser.parse_args()

runs = SECTIONS | {"overload": partial(overload, chart=given.chart)}
for shop in [given.shop] if given.shop else ["small"] if given.only else CATALOG_SIZES:
    with tempfile.TemporaryDirectory() as name, Bench(Path(name), given.rounds) as bench:
        bench.seconds = given.seconds
        bench.prepare(given.orders, CATALOG_SIZES[shop], (given.models or Path(name)) / shop)
        for section in given.only or BY_DEFAULT[shop]:
            print(f"\n== {section}, {shop} shop", flush=True)
            runs[section](bench)
