"""python -m benchmarks.speed ONLINE_RETAIL.csv.gz: every figure of docs/performance.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.headline import headline
from benchmarks.speed.overload import overload
from benchmarks.speed.shapes import shapes
from benchmarks.speed.width import width

PARTS = ["headline", "shapes", "overload", "width"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("orders", type=Path, help="UCI Online Retail, as CSV")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--rounds", type=int, default=3, help="turns per stack; the median counts")
parser.add_argument("--chart", type=Path, help="where to save the overload plot")
parser.add_argument("--models", type=Path, help="keep the trained model here, for the next run")
given = parser.parse_args()

with tempfile.TemporaryDirectory() as folder, Bench(given.orders, Path(folder)) as bench:
    bench.models = given.models or bench.models
    bench.prepare()
    if "headline" in given.only:
        headline(bench, given.rounds)
    if "shapes" in given.only:
        shapes(bench)
    if "overload" in given.only:
        overload(bench, given.chart)
    if "width" in given.only:
        width(bench)
