"""Picks one version of each order that overlapping exports or append-only syncs repeat."""

from collections.abc import Sequence

from understudy_models.errors import UserError
from understudy_models.orders.files import OrderFile
from understudy_models.orders.formats import ORDER_STATE
from understudy_models.orders.stages.lines import Lines
from understudy_models.orders.statuses import progress
from understudy_models.tables.engine import Relation

_COLUMNS = """file, moment, order_id, line_id, customer, product, title, quantity, price,
    order_status, line_status, free, state"""
_ORDER_STATE = "greatest(order_state, mark, 0)"
_ORDER = "coalesce(order_id, customer)"


def current(lines: Lines, files: Sequence[OrderFile]) -> Lines:
    """The lines, with the verdict 'repeated' on those of an order's other versions.

    The latest `updated` wins for the whole order, or for each line where lines have ids. But when
    a sync sends an order again with some lines unchanged, we take it for the complete order, and
    drop earlier lines that it omits. After that, each product's furthest state wins. Identical
    rows of one file are all real.
    """
    engine = lines.engine
    if sum(file.holds.is_lines for file in files) > 1:
        _refuse_unmatched_overlap(lines, files)
    elif not any(file.roles.keys() & {"updated_at", *ORDER_STATE} for file in files):
        return lines
    contested = Relation.kept(
        engine,
        f"""SELECT {_ORDER} AS contested_id FROM {lines}
        WHERE verdict = 'read' AND {_ORDER} IS NOT NULL GROUP BY 1
        HAVING min(file) < max(file) OR min({_ORDER_STATE}) < max({_ORDER_STATE})
            OR min(coalesce(updated, 0)) < max(coalesce(updated, 0))
            OR min(hash(order_status)) < max(hash(order_status))""",
    )
    if contested.is_empty():
        return lines
    is_contested = f"CASE WHEN verdict = 'read' THEN {_ORDER} END = contested_id"
    same_order = f"{_ORDER}, moment, coalesce(quantity < 0, false)"
    same_line = "line_id, CASE WHEN line_id IS NOT NULL OR order_id IS NULL THEN product END"
    version = f"concat_ws(' ', file, {_ORDER_STATE}, trim(order_status))"
    resolved = Relation.kept(
        engine,
        f"""SELECT {_COLUMNS}, CASE WHEN NOT outdated AND version = first_value(version) OVER (
                PARTITION BY {same_order}, product
                ORDER BY outdated, {progress(_ORDER_STATE)} DESC,
                    {progress("state")} DESC, file DESC, version)
            THEN 'read' ELSE 'repeated' END AS verdict
        FROM (
            SELECT *, changed < greatest(max(changed) OVER (PARTITION BY {same_order}, {same_line}),
                max(restated) OVER (PARTITION BY {same_order})) AS outdated
            FROM (
                SELECT *, CASE WHEN line_id IS NOT NULL AND order_id IS NOT NULL
                    AND changed > min(changed) OVER (PARTITION BY {same_order}, {same_line},
                        quantity, price, order_status, line_status, state)
                    THEN changed ELSE 0 END AS restated
                FROM (
                    SELECT *, {version} AS version, coalesce(updated, 0) AS changed
                    FROM {lines} SEMI JOIN {contested} ON {is_contested}))) AS versions""",
    )
    return Lines.of(
        engine,
        f"""SELECT {_COLUMNS}, verdict FROM {lines} ANTI JOIN {contested} ON {is_contested}
        UNION ALL SELECT * FROM {resolved}""",
    )


def _refuse_unmatched_overlap(lines: Lines, files: Sequence[OrderFile]) -> None:
    """Raises if two files repeat the same sales and have no ids by which to match them.

    Files repeat each other if, in the period that both cover, most times and products agree.
    """
    ids = [next((r for r in ("order_id", "customer_id") if r in f.roles), None) for f in files]
    kinds = {kind for kind, file in zip(ids, files, strict=True) if file.holds.is_lines}
    if None not in kinds and len(kinds) == 1:
        return
    sightings = Relation.kept(
        lines.engine,
        f"""SELECT file, moment, product, count(*) AS times FROM {lines}
        WHERE verdict = 'read' AND quantity > 0 GROUP BY file, moment, product""",
    )
    for one, other, shared, since, until in lines.engine.rows(
        f"""SELECT a.file, b.file, count(*), min(moment), max(moment)
        FROM {sightings} AS a JOIN {sightings} AS b USING (moment, product, times)
        WHERE a.file < b.file GROUP BY 1, 2 HAVING count(*) > 1 ORDER BY 1, 2"""
    ):
        if ids[one] is None or ids[one] != ids[other]:
            [(both,)] = lines.engine.rows(
                f"""SELECT count(*) FROM {sightings}
                WHERE file IN ({one}, {other}) AND moment BETWEEN {since} AND {until}"""
            )
            if 2 * shared >= 0.75 * both:
                raise UserError(
                    f"{files[one].table.name} and {files[other].table.name} overlap, and without "
                    "order ids in both their lines cannot be matched: they would count twice. "
                    "Name the ids with --column order_id=HEADER, or pass files that do not overlap."
                )
