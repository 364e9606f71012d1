"""The kinds of record. A record is a decision by an operator or a job, such as blocking a product.

Of two records with the same kind and subject, the later one applies.
"""

from typing import Self

from msgspec import Struct, json
from msgspec.structs import replace

STAGES = (OFF := "off", SHADOW := "shadow", CANARY := "canary", LIVE := "live")
_CHANGES_KEPT = 100


class Record(Struct, frozen=True, kw_only=True, gc=False):
    store: str  # The store that the record applies to, or ALL_STORES.
    note: str = ""
    # `records.add` fills in who made the record and when.
    by: str = ""
    at: float = 0

    @property
    def subject(self) -> str:
        """What the record is about, such as a product. Empty for one-per-store kinds (`Switch`)."""
        return ""

    def succeeding(self, older: Self) -> Self:
        """Returns this record with any history carried over from `older`, which it replaces."""
        return self


class Block(Record, frozen=True, kw_only=True):
    product_id: str
    lifted: bool = False
    # For each store, the id that widgets showed for the product when it was blocked, such as a
    # variant's parent. A later catalogue may no longer list the variant, and the parent must stay
    # blocked.
    served_as: dict[str, str] = {}

    @property
    def subject(self) -> str:
        return self.product_id


class Switch(Record, frozen=True, kw_only=True):
    off: bool


class Refresh(Record, frozen=True, kw_only=True):
    """How the latest bestseller refresh ended. If it was refused, the note says why."""

    refused: bool


class JobRun(Record, frozen=True, kw_only=True):
    """How the latest run of a job such as training ended. After a failure, its note says why."""

    job: str
    failed: bool

    @property
    def subject(self) -> str:
        return self.job


class Erasure(Record, frozen=True, kw_only=True):
    """A forgotten shopper. An erasure cannot be undone."""

    pseudonym: int
    key_fingerprint: str

    @property
    def subject(self) -> str:
        return str(self.pseudonym)


class ShareChange(Struct, frozen=True, order=True):
    at: float
    percent: float
    stage: str = ""  # The rollout stage; empty for a holdout.


class Share(Record, frozen=True, kw_only=True):
    """A percentage of shoppers, with its earlier values."""

    percent: float = 0
    earlier: tuple[ShareChange, ...] = ()

    @property
    def changes(self) -> tuple[ShareChange, ...]:
        """Returns every percentage that was set, oldest first, ending with the current one."""
        return (*self.earlier, self._as_change())

    def succeeding(self, older: Self) -> Self:
        return replace(self, earlier=older.changes[-_CHANGES_KEPT:])

    def _as_change(self) -> ShareChange:
        return ShareChange(self.at, self.percent)


class Holdout(Share, frozen=True, kw_only=True):
    """Shoppers who get the bestsellers in place of the model. 0 percent ends it."""


class RolloutStage(Share, frozen=True, kw_only=True):
    """`percent` of shoppers see the candidate model's answers: 0 at OFF and SHADOW, 100 at LIVE."""

    stage: str

    def _as_change(self) -> ShareChange:
        return ShareChange(self.at, self.percent, self.stage)


class RolloutClaim(Record, frozen=True, kw_only=True):
    """Ties a rollout stage to the candidate model that was running when the stage began."""

    candidate: str
    stage_at: float


class Promotion(Record, frozen=True, kw_only=True):
    """A product, or the best-ranked one of a brand or a category, at a fixed position."""

    product_id: str = ""
    brand: str = ""
    category: str = ""
    position: int
    placement: str = ""  # Empty for every placement.
    starts: float | None = None  # Seconds since the epoch.
    ends: float | None = None
    withdrawn: bool = False

    @property
    def subject(self) -> str:
        """Identifies the promotion. The start time is included, so that scheduling a promotion does
        not replace a running one.
        """
        target = [self.product_id, self.brand, self.category]
        return json.encode([*target, self.placement, self.starts]).decode()

    def runs_at(self, now: float) -> bool:
        started = self.starts is None or self.starts <= now
        return started and (self.ends is None or now < self.ends)
