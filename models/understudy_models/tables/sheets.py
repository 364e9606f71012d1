"""Reads a CSV, JSON Lines, Parquet, workbook or XML feed file as numbered rows of text."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, TextIO
from xml.etree import ElementTree

import charset_normalizer

from understudy_models.errors import UserError
from understudy_models.tables import duck

# A row's line number and its cells. The list is empty if the line cannot be split into cells.
Row = tuple[int, list[str]]

MAX_ROW_BYTES = 2_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
_HEAD_BYTES = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp949", "cp1252"]
_DELIMITERS = ",\t;|"
REPEATED = "\x1f"  # Joins the texts of an XML element that an item repeats.
_GOOGLE = "{http://base.google.com/"
# Long XML elements that nothing reads.
_UNUSED = {"description", "summary", "link", "image_link", "additional_image_link"}
_XML_START = re.compile(rb"[\xef\xbb\xbf\xff\xfe\s]*<([?]xml|rss|feed|!--)")


@dataclass(frozen=True)
class Sheet:
    path: Path
    kind: Literal["csv", "jsonl", "parquet", "workbook", "xml"]
    # Iterates over the non-empty rows. Formats with named fields yield those names as line 0.
    rows: Callable[[], Iterator[Row]]
    name: str = ""
    delimiter: str = ""
    encoding: str = "utf_8"
    # True if the CSV is padded for alignment, with several spaces before opening quotes.
    aligned: bool = False


def sheets(path: Path, encoding: str | None) -> list[Sheet]:
    """Returns a workbook's sheets. For a CSV file, returns one `Sheet` for each possible delimiter,
    and for other formats a single `Sheet`.
    """
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES)
    if not head.strip():
        raise UserError(f"{path} is empty")
    if head.startswith(b"PAR1"):
        return [Sheet(path, "parquet", partial(duck.parquet_rows, path))]
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(path)
    if _XML_START.match(head[:200].replace(b"\0", b"")):
        return [_merchant_feed(path)]
    # End the sample at a line break, so that no character is split, even in UTF-16.
    if len(head) == _HEAD_BYTES:
        end = head.rfind(b"\n") + 1 or len(head)
        head = head[: end + (head[end : end + 1] == b"\0" and end % 2)]
    encoding = encoding or _encoding(path, head)
    start = "".join(islice(_lines(path, encoding), 50))
    if re.match(r'\s*\[\s*\{\s*"', start):
        raise UserError(f"{path} is one JSON array: save it as JSON Lines, an object to a line")
    if re.match(r'\s*\{\s*"', start):
        rows = partial(_json_rows, path, encoding, _json_names(path, encoding))
        return [Sheet(path, "jsonl", rows, encoding=encoding)]
    aligned = re.findall(f'([{_DELIMITERS}])  +"', head.decode(encoding, "ignore"))
    return [
        Sheet(path, "csv", partial(_csv_rows, path, encoding, by), "", by, encoding, by in aligned)
        for by in sorted(_DELIMITERS, key=start.count, reverse=True)
        if by in start or by == ","
    ]


def _encoding(path: Path, head: bytes) -> str:
    matches = charset_normalizer.from_bytes(
        head, steps=1, chunk_size=len(head), threshold=100, cp_isolation=_ENCODINGS
    )
    # Prefer UTF-8 whenever it fits. charset_normalizer ranks encodings by how much the text looks
    # like prose, which is unreliable for a file of ids.
    match = min(matches, key=lambda m: m.encoding != "utf_8" or b"\0" in head[:2], default=None)
    if match is None:
        raise UserError(
            f"{path} is not Parquet, a workbook, or text in UTF-8, UTF-16, CP949 or cp1252; "
            "for other text pass --encoding"
        )
    return match.encoding


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        with gzip.open(path) if duck.is_gzip(path) else path.open("rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path} is cut short or damaged: is it still being written?") from None


@contextmanager
def as_text(
    path: Path, encoding: str, newline: str | None = "", errors: str = "strict"
) -> Iterator[TextIO]:
    with _opened(path) as file:
        try:
            codec = "utf_8_sig" if encoding == "utf_8" else encoding
            yield io.TextIOWrapper(file, codec, errors, newline)
        except UnicodeError:
            raise UserError(
                f"{path} is not {encoding} throughout: name its encoding with --encoding"
            ) from None


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with as_text(path, encoding) as text:
        for line in iter(partial(text.readline, MAX_ROW_BYTES), ""):
            if len(line) == MAX_ROW_BYTES:
                raise UserError(f"{path} has a line of over {MAX_ROW_BYTES:,} characters")
            yield line


def _csv_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    latest = ""

    def lines() -> Iterator[str]:
        nonlocal latest
        for latest in _lines(path, encoding):  # noqa: UP028
            yield latest

    csv.field_size_limit(MAX_ROW_BYTES)
    reader = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > line:
                raise UserError(f"{path}: line {line} opens a quote that is not closed") from None
            # Parse the line again leniently, for a quote that is part of the text, as in `"Big"
            # mug`.
            cells = next(csv.reader([latest], delimiter=delimiter, skipinitialspace=True))
        if cells:
            yield line, cells


def _json_objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, object]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = json.loads(line, parse_float=str, parse_int=str)
            except (ValueError, RecursionError):
                value = None
            yield number, value if isinstance(value, dict) else {}


def _json_names(path: Path, encoding: str) -> list[str]:
    """Returns every key that occurs in any object of a JSON Lines file."""
    large = encoding == "utf_8" and path.stat().st_size > _HEAD_BYTES
    names: dict[str, bool] = {}
    for _, fields in _json_objects((large and duck.json_shapes(path)) or _lines(path, encoding)):
        for name, value in fields.items():
            names[name] = names.get(name) or isinstance(value, dict | list)
    return [duck.Nested(name) if nested else name for name, nested in names.items()]


def _json_rows(path: Path, encoding: str, names: list[str]) -> Iterator[Row]:
    yield 0, names
    for number, fields in _json_objects(_lines(path, encoding)):
        yield number, [_text(fields.get(name)) for name in names] if fields else []


def _workbook(path: Path) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    def rows(name: str) -> Iterator[Row]:
        if (sheet := content[name]).start:
            for number, cells in enumerate(sheet.iter_rows(), 1):
                yield number, [_text(cell) for cell in cells]

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise UserError(f"{path} unpacks to over 1 GB: save it as CSV")
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            content = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
    except (CalamineError, zipfile.BadZipFile):
        raise UserError(
            f"{path} is not a readable workbook: unpack it if it is a zip archive, "
            "and remove its password if it has one"
        ) from None
    return [Sheet(path, "workbook", partial(rows, name), name) for name in content]


def _merchant_feed(path: Path) -> Sheet:
    """Reads a Google Merchant feed in RSS or Atom. Row numbers are item numbers."""
    try:
        with _opened(path) as file:
            items = list(_feed_items(file))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not whole, well-formed XML: {error}") from None
    if not items:
        raise UserError(f"{path} is XML, but has no <item> or <entry> as a Merchant feed does")
    header = list(dict.fromkeys(name for item in items for name in item))
    rows = [header, *([item.get(name, "") for name in header] for item in items)]
    return Sheet(path, "xml", lambda: enumerate(rows))


def _feed_items(file: io.BufferedIOBase) -> Iterator[dict[str, str]]:
    for _, element in ElementTree.iterparse(file):
        if element.tag.rpartition("}")[2] not in ("item", "entry"):
            continue
        cells: dict[str, str] = {}
        # Google's elements go first, because Atom has an <id> and a <title> of its own.
        for child in sorted(element, key=lambda child: not child.tag.startswith(_GOOGLE)):
            name, text = child.tag.rpartition("}")[2], (child.text or "").strip()
            if name == "product_type" and name in cells:
                cells[name] += REPEATED + text
            elif text and name not in _UNUSED:
                cells.setdefault(name, text)
        element.clear()
        yield cells


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
