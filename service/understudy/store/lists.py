"""One release of a store's bestsellers."""

from dataclasses import dataclass
from typing import Self

from understudy_models.assortment import decode_tables, encode_tables


@dataclass(frozen=True)
class Lists:
    as_of: float  # When the ranked week ended, in seconds since the epoch.
    # Category, or EVERY_CATEGORY -> served ids, best first. Products that are out of stock keep
    # their place, so that they return with the stock; servers filter them on each request.
    bestsellers: dict[str, list[str]]

    def encode(self) -> bytes:
        return encode_tables({"window": {"as_of": self.as_of}, "bestsellers": self.bestsellers})

    @classmethod
    def decode(cls, content: bytes) -> Self:
        tables = decode_tables(content)
        return cls(tables["window"]["as_of"], tables["bestsellers"])
