"""A Google Merchant feed, in RSS or Atom, as a sheet."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast
from xml.etree import ElementTree

from understudy_models.errors import UserError
from understudy_models.tables.sheets import Sheet

REPEATED = "\x1f"  # Joins the texts of an element that an item has several of.
_GOOGLE = "{http://base.google.com/"
_UNUSED = {"description", "summary", "link", "image_link", "additional_image_link"}  # And long.


def is_xml(path: Path) -> bool:
    try:
        with _opened(path) as file:
            start = file.read(200).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    except (OSError, EOFError, zlib.error):
        return False  # The reader of tables says what is wrong.
    return start.startswith((b"<?xml", b"<rss", b"<feed", b"<!--"))


def xml_sheet(path: Path) -> Sheet:
    """Its header is row 0, and each item's row is numbered as the item is."""
    try:
        with _opened(path) as file:
            items = list(_items(file))
    except (
        ElementTree.ParseError,
        ValueError,
        LookupError,
        OSError,
        EOFError,
        zlib.error,
    ) as error:
        raise UserError(f"{path} is not whole, well-formed XML: {error}") from None
    if not items:
        raise UserError(f"{path} is XML, but has no <item> or <entry> as a Merchant feed does")
    header = list(dict.fromkeys(name for item in items for name in item))
    rows = [header, *([item.get(name, "") for name in header] for item in items)]
    return Sheet(path, "xml", lambda: enumerate(rows))


def _items(file: IO[bytes]) -> Iterator[dict[str, str]]:
    for _, element in ElementTree.iterparse(file):
        if element.tag.rpartition("}")[2] not in ("item", "entry"):
            continue
        cells: dict[str, str] = {}
        # Atom has an <id> and a <title> of its own.
        for child in sorted(element, key=lambda child: not child.tag.startswith(_GOOGLE)):
            name, text = child.tag.rpartition("}")[2], (child.text or "").strip()
            if name == "product_type" and name in cells:
                cells[name] += REPEATED + text
            elif text and name not in _UNUSED:
                cells.setdefault(name, text)
        element.clear()
        yield cells


def _opened(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if zipped else path.open("rb")
