"""One version of a store's lists that are counted from orders: bestsellers and bought together."""

from dataclasses import dataclass, field
from typing import Any, Self

from understudy_models.table_lines import Encoded, Pause, decode_tables, encode_tables, no_pause


@dataclass(frozen=True)
class Lists:
    as_of: float  # When the ranked week ended, in seconds since the epoch.
    # Maps a category, or EVERY_CATEGORY, to product ids, best first. Products that are out of stock
    # keep their place, so that they return with the stock; servers filter them on each request.
    bestsellers: dict[str, list[str]]
    # Maps a product id to the products that several buyers ordered with it, best first. Most
    # products may have no entry.
    bought_together: dict[str, list[str]] = field(default_factory=dict)

    def large_tables(self) -> list[dict[str, Any]]:
        return [self.bestsellers, self.bought_together]

    def encode(self) -> bytes:
        return encode_tables(
            {
                "window": {"as_of": self.as_of},
                "bestsellers": self.bestsellers,
                "bought_together": self.bought_together,
            }
        )

    @classmethod
    def decode(cls, content: Encoded, pause: Pause = no_pause) -> Self:
        tables = decode_tables(content, pause)
        return cls(
            tables["window"]["as_of"], tables["bestsellers"], tables.get("bought_together", {})
        )
