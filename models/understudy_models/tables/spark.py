"""Runs the order SQL on Spark, for Parquet and plain CSV files that every executor can reach."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from understudy_models.errors import UserError
from understudy_models.tables import dates
from understudy_models.tables.engine import with_partition
from understudy_models.tables.file_tables import Table
from understudy_models.tables.scratch import is_scratch

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Only text that matches this ISO 8601 pattern is cast to a time, because Spark's cast would also
# accept a bare year, or a time of day without a date.
_ISO = "^[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([T ][0-9:.]+ ?(Z|UTC|[-+][0-9:]+)?)?$"
_SPACES = r"^\p{Zs}+|\p{Zs}+$"
_EPOCH = "^[0-9]{9,10}([.][0-9]*)?$"


class SparkEngine:
    def __init__(self, session: "SparkSession", timezone: str) -> None:
        self._session = session
        self._views: dict[str, str] = {}
        session.conf.set("spark.sql.session.timeZone", timezone)
        session.conf.set("spark.sql.variable.substitute", "false")
        # With column pruning on, Spark would check a CSV line's cell count only against the columns
        # that a query uses.
        session.conf.set("spark.sql.csv.parser.columnPruning.enabled", "false")
        # With constraint propagation on, a checkpointed table keeps constraints on columns that it
        # no longer has, which makes a later UNION fail.
        session.conf.set("spark.sql.constraintPropagation.enabled", "false")

    def rows(self, query: str) -> list[Any]:
        return [tuple(row) for row in self._session.sql(query).collect()]

    def view(self, name: str, query: str) -> None:
        self._session.sql(query).createOrReplaceTempView(name)

    def keep(self, name: str, query: str) -> None:
        self._session.sql(query).localCheckpoint().createOrReplaceTempView(name)

    def load(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        schema = ", ".join(f"{column} STRING" for column in columns)
        cells = [tuple(cell or None for cell in row) for row in rows]
        # Without the checkpoint, each query would start Python workers to send the rows again.
        loaded = self._session.createDataFrame(cells, schema).coalesce(1).localCheckpoint()
        loaded.createOrReplaceTempView(name)

    def text(self, value: str) -> str:
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"

    def source(self, table: Table) -> str:
        if table.name not in self._views:
            self._views[table.name] = f"export_{len(self._views)}"
            cells = self._read(table)
            # Strip Unicode spaces here, because Spark's `trim`, unlike DuckDB's, keeps no-break
            # spaces.
            trimmed = [
                f"regexp_replace({name}, {self.text(_SPACES)}, '') AS {name}"
                if kind == "string"
                else name
                for name, kind in cells.dtypes
            ]
            cells.selectExpr(*trimmed).createOrReplaceTempView(self._views[table.name])
        return with_partition(self, table, self._views[table.name])

    def seconds(
        self, table: Table, role: str, spelling: dates.Spelling, *, roughly: bool = False
    ) -> str:
        at, column = table.layout.positions[role], f"raw_{role}"
        [(_, kind)] = self._session.sql(f"SELECT c{at} FROM {self.source(table)}").dtypes
        if kind.startswith(("timestamp", "date")):
            return f"unix_seconds(CAST({column} AS TIMESTAMP))"
        sample = list(filter(None, table.sample(role)))
        if sample and not any(re.match(f"{_ISO}|{_EPOCH}", cell) for cell in sample):
            raise UserError(
                f"{table.name}: --engine spark reads times in ISO 8601 or as seconds since 1970; "
                "the default engine reads other spellings"
            )
        cell = f"trim(CAST({column} AS STRING))"
        # Some platforms export UTC times with no zone. Append "Z" so Spark does not use its own
        # zone.
        in_utc = f"try_cast({cell} || 'Z' AS TIMESTAMP), " if spelling.timezone == "UTC" else ""
        return f"""CASE
            WHEN regexp_like({cell}, '{_ISO}')
                THEN unix_seconds(coalesce({in_utc}try_cast({cell} AS TIMESTAMP)))
            WHEN regexp_like({cell}, '{_EPOCH}') THEN floor(CAST({cell} AS DOUBLE)) END"""

    def numbered(self, query: str) -> str:
        return f"""SELECT *, row_number() OVER (ORDER BY serial) AS place
            FROM (SELECT *, monotonically_increasing_id() AS serial FROM ({query}))"""

    def _address(self, table: Table) -> str:
        """The table's URL for the executors. A cluster cannot see a local temporary copy."""
        path = table.sheet.path.absolute()
        if str(self._session.conf.get("spark.master", "")).startswith("local") or not is_scratch(
            path
        ):
            return f"file://{path}"
        if table.shown.startswith("s3://"):
            return "s3a://" + table.shown.removeprefix("s3://")
        raise UserError("a Spark cluster reads files that every executor can reach, or s3://")

    def _read(self, table: Table) -> Any:
        sheet = table.sheet
        names = [f"c{position}" for position in range(table.width)]
        path = re.sub(r"([][*?{}\\])", r"\\\1", self._address(table))
        if sheet.kind == "parquet":
            return self._session.read.parquet(path).toDF(*names).selectExpr("*", "false AS ragged")
        if sheet.kind != "csv" or sheet.encoding != "utf_8" or table.header_line > 1:
            raise UserError(
                f"{table.name}: --engine spark reads Parquet, and UTF-8 CSV whose first line is "
                "the header; the default engine reads the rest"
            )
        schema = ", ".join(f"{name} STRING" for name in [*names, "overflow"])
        return self._session.read.csv(
            path,
            schema,
            sep=sheet.delimiter,
            header=True,
            escape='"',
            multiLine=_wraps(table),
            ignoreLeadingWhiteSpace=sheet.aligned,
        ).selectExpr(*names, "coalesce(trim(overflow), '') <> '' AS ragged")


def _wraps(table: Table) -> bool:
    """Whether cells hold line breaks. Spark's `multiLine` reads those, but not in parallel."""
    return any("\n" in cell for row in table.first_rows for cell in row)


@contextmanager
def spark_engine(master: str, timezone: str) -> Iterator[SparkEngine]:
    try:
        from py4j.protocol import Py4JError  # type: ignore[import-untyped]
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError:
        raise UserError(
            "--engine spark needs Java 17 or later and the `spark` extra: pip install '.[spark]'"
        ) from None
    builder = SparkSession.builder.master(master).appName("understudy")
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        settings["spark.sql.shuffle.partitions"] = str(2 * (os.cpu_count() or 1))
    borrowed = SparkSession.getActiveSession()
    try:
        session = builder.config(map={**settings, "spark.log.level": "OFF"}).getOrCreate()
    except (PySparkException, Py4JError) as error:
        reason = " ".join(str(error).splitlines()[:2])
        raise UserError(f"Spark did not start (it needs Java 17 or later): {reason}") from None
    try:
        yield SparkEngine(session, timezone)
    except (PySparkException, Py4JError) as error:
        # Hide Spark's error text, which can quote customer data.
        raise UserError(
            f"Spark failed ({type(error).__name__}): can every executor read the input?"
        ) from None
    finally:
        if borrowed is None:
            session.stop()
