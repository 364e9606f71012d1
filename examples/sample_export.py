"""Writes the invented shop's orders.csv, catalog.csv and events.csv into the current folder."""

import time
from pathlib import Path

from understudy.local.sample import write_sample

write_sample(Path(), time.time())
