"""What is known of each platform's order export."""

from collections.abc import Sequence

from understudy_models.exports.formats import Schema


def holds_orders(header: Sequence[str]) -> bool:
    return not Schema("orders", ("order_id", "ordered_at"), "").match(header).lacking
