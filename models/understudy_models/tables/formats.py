"""Works out what each column of an export holds (its "role", such as `quantity`), and what each
status word means.

Both come from the settings, else from a platform that is recognized by its headers, else from the
standard names. Nothing here looks at a column's values.
"""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Generic

from typing_extensions import TypeVar

from understudy_models.errors import UserError

_WORDS = Path(__file__).with_name("words.toml")
WORDS: dict[str, list[str]] = tomllib.loads(_WORDS.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Format:
    name: str
    known_by: Sequence[str] = ()
    # Role, such as `quantity` -> the headers that a column with that role may have.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Meaning, such as `sale` -> the status words that have that meaning.
    statuses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Patterns for the headers of irrelevant columns, such as "billing *".
    harmless: Sequence[str] = ()
    advice: str = ""  # Text added to the error message when a required column is missing.

    def is_harmless(self, header: str) -> bool:
        """Whether the name alone shows that the column cannot change a result."""
        words = words_in(header)
        subjects = set(words).difference(WORDS["harmless_qualifiers"])
        return (bool(subjects) and subjects.issubset(WORDS["harmless_words"])) or any(
            fnmatchcase(" ".join(words), pattern)
            for pattern in (*self.harmless, *WORDS["harmless_headers"])
        )


AnyFormat = TypeVar("AnyFormat", bound=Format, covariant=True, default=Format)
Meaning = TypeVar("Meaning")


@dataclass(frozen=True)
class Layout(Generic[AnyFormat]):
    format: AnyFormat
    header: Sequence[str]
    # Role, such as `status` -> column index. Further columns with that role are `status_2` and so
    # on.
    positions: dict[str, int]
    lacking: list[str]  # The missing columns, worded for an error message.
    # Roles whose column is certain: the settings or platform name it, or just one header fits.
    settled: Collection[str] = ()
    # Role -> the indexes of other columns whose headers fit that role as well as the chosen one.
    rivals: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ignored: Collection[int] = ()
    # Indexes of columns with a known header that are unused, since another column got their role.
    outranked: Collection[int] = ()

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[position].strip() for role, position in self.positions.items()}

    @property
    def unused(self) -> list[str]:
        return [self.header[at].strip() for at in self._without_role()]

    @property
    def undeclared(self) -> list[int]:
        """The indexes of unused columns that the user may be asked about: those with unknown
        headers, and those in `rivals`.
        """
        rivals = {at for columns in self.rivals.values() for at in columns}
        excused = {*self.outranked, *self.harmless} - rivals
        return [at for at in self._without_role() if at not in excused]

    @property
    def harmless(self) -> list[int]:
        return [at for at in self._without_role() if self.format.is_harmless(self.header[at])]

    def columns_of(self, *roles: str) -> list[str]:
        """The keys in `positions` of all columns that play one of these roles."""
        return [key for key in self.positions if role_of(key) in roles]

    def _without_role(self) -> list[int]:
        known = {*self.positions.values(), *self.ignored}
        return [at for at, name in enumerate(self.header) if at not in known and header_key(name)]


@dataclass(frozen=True)
class Schema(Generic[AnyFormat]):
    """Describes the columns expected in one kind of file, such as orders, with the user's
    overrides.
    """

    # The known export formats. The last is the generic one, with the standard column names.
    formats: Sequence[AnyFormat]
    essential: tuple[str, ...]
    hint: str
    # The user's column settings: role -> header, or several headers written as A+B.
    chosen: Mapping[str, str] = field(default_factory=dict)
    # Non-essential roles, such as `title`, for which a duplicate or nested column is not an error.
    incidental: tuple[str, ...] = ()
    ignored: Collection[str] = ()
    several: Collection[str] = ()  # Roles that take every column that fits, not just the first.
    # Role -> ambiguous headers, which are used only if no clearer header is present.
    vague: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def check_roles(self, flag: str) -> None:
        roles = self.formats[-1].columns
        if unknown := [role for role in self.chosen if role not in roles]:
            raise UserError(f"{flag} {unknown[0]}=…: the roles are {', '.join(roles)}")

    def match(self, header: Sequence[str]) -> Layout[AnyFormat]:
        present = {header_key(name): at for at, name in reversed(list(enumerate(header)))}
        present.pop("", None)
        known = next(f for f in self.formats if all(header_key(n) in present for n in f.known_by))
        ignored_keys = set(map(header_key, self.ignored))
        ignored = {at for at, name in enumerate(header) if header_key(name) in ignored_keys}

        def find(names: Iterable[str]) -> list[int]:
            found = (present[key] for key in map(header_key, names) if key in present)
            return [at for at in dict.fromkeys(found) if at not in ignored]

        def named(name: str) -> list[int]:
            # Try an exact match first, to tell apart headers that differ only in case or
            # punctuation.
            if name in header:
                return [header.index(name)]
            return [present[header_key(name)]] if header_key(name) in present else []

        plain, positions, lacking = self.formats[-1], dict[str, int](), []
        settled, rivals, outranked = set(), {}, set[int]()
        for role in {**self.chosen, **plain.columns}:
            chosen = self.chosen.get(role)
            own = None if known is plain else known.columns.get(role)
            platforms, clear = find(own or ()), find(plain.columns.get(role, ()))
            vague = find(self.vague.get(role, ()))
            if chosen is not None:
                parts = (at for name in chosen.split("+") for at in named(name.strip()))
                found = named(chosen) or list(parts) if chosen else []
            else:
                # A platform that lists no headers for a role has no such column, so skip the
                # standard names.
                found = [] if own == [] else platforms or clear or vague

            if role in self.several:
                keys = [role, *(f"{role}_{n}" for n in range(2, len(found) + 1))]
                positions.update(zip(keys, found, strict=False))
            elif found:
                positions[role] = found[0]
            if chosen is not None or own == [] or platforms or len(clear) == 1:
                settled.add(role)
            elif role not in self.several:
                rivals[role] = found[1:]
            if role not in self.several or chosen == "":
                outranked.update(platforms, clear, vague)
            if not found and (chosen or role in self.essential):
                lacking.append(f"named {chosen!r}" if chosen else f"for {role}")
        rivals = {
            role: free
            for role, columns in rivals.items()
            if (free := [at for at in columns if at not in positions.values()])
        }
        return Layout(known, header, positions, lacking, settled, rivals, ignored, outranked)


class StatusWords(Generic[Meaning]):
    """What each status means. Later vocabularies overrule earlier ones, so the settings come last.

    A word is a whole value, in any case and punctuation. `HEADER=VALUE` holds for one column only.
    """

    def __init__(self, *vocabularies: Mapping[Meaning, Iterable[str]]) -> None:
        self._meanings: dict[tuple[str, str], Meaning] = {}
        for vocabulary in vocabularies:
            for meaning, words in vocabulary.items():
                for word in words:
                    header, equals, value = word.partition("=")
                    key = (header_key(header), value) if equals else ("", word)
                    self._meanings[key[0], status_key(key[1])] = meaning

    def meaning(self, header: str, cell: str) -> Meaning | None:
        """Returns the meaning of a status in the column `header`, or None if the status
        is unknown.
        """
        status = status_key(cell)
        return self._meanings.get((header_key(header), status), self._meanings.get(("", status)))


def named_columns(words: Iterable[str]) -> set[str]:
    """The `header_key` of each column that a status of the form `HEADER=VALUE` names."""
    return {header_key(word.partition("=")[0]) for word in words if "=" in word}


def role_of(key: str) -> str:
    """Returns the column role without its numeric suffix: `status_2` gives `status`."""
    return re.sub("_[0-9]+$", "", key)


def status_key(cell: str) -> str:
    """Normalizes a status for comparison. The codes -1 and 1 stay different; 1.0 becomes 1."""
    number = re.fullmatch("(-?[0-9]+)([.]0+)?", cell.strip())
    return number[1] if number else header_key(cell) or cell.strip()


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def words_in(name: str) -> list[str]:
    """Splits a header into lower-case words: `billingAddress2` gives billing and address."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+", spaced.lower())
