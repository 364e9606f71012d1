"""The names of the keys in Redis."""

from urllib.parse import quote, unquote

# All keys share one hash tag, so a Redis Cluster keeps them in one slot and transactions work.
_PREFIX = "{understudy}:1"

HEADS = f"{_PREFIX}:heads"  # The hash that servers poll to detect changes. See heads.py.
RECORDS = f"{_PREFIX}:records"
CHANGES = f"{_PREFIX}:records:changes"  # Which fields of RECORDS the latest writes changed.
NOTHING = f"{_PREFIX}:nothing"  # Never written; used to test whether Redis has a command.
USER_KEY = f"{_PREFIX}:user-key"  # Fingerprint of the --user-key that made the pseudonyms.
PURCHASES = f"{_PREFIX}:events:purchases"
VIEWS = f"{_PREFIX}:events:views"
SEEN_EVENTS = f"{_PREFIX}:events:seen"


class TableKeys:
    """The keys of a store's stock table or edit table."""

    def __init__(self, kind: str, store: str) -> None:
        start = f"{_PREFIX}:{head(kind, store)}"
        self.buckets = f"{start}:buckets"
        # A checksum for each bucket of entries, so that a server fetches only the changed buckets.
        self.checksums = f"{start}:checksums"
        self.undo = f"{start}:undo"
        self.stamp = f"{start}:stamp"  # When the store's stock or edits last changed.
        self.count = f"{start}:on-sale"


def head(kind: str, store: str) -> str:
    return f"{kind}:{escape(store)}"


def parse_head(field: str) -> tuple[str, str]:
    kind, _, store = field.partition(":")
    return kind, unquote(store)


def version(kind: str, store: str, version_id: str) -> str:
    return f"{_PREFIX}:version:{head(kind, store)}:{escape(version_id)}"


def kept_versions(kind: str, store: str) -> str:
    return f"{_PREFIX}:kept:{head(kind, store)}"


def history(store: str) -> str:
    return f"{_PREFIX}:history:{escape(store)}"


def tally(store: str, since: float, period: int | str) -> str:
    return f"{_PREFIX}:tally:{escape(store)}:{since}:{period}"


def escape(text: str) -> str:
    return quote(text, safe="")
