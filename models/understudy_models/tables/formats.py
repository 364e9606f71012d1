"""The mapping: a role for each column, and a meaning for each status.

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
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # role -> headers
    statuses: Mapping[str, Sequence[str]] = field(default_factory=dict)  # meaning -> words
    harmless: Sequence[str] = ()  # Patterns for headers that need no role, such as "billing *".
    advice: str = ""  # For when an essential column is missing.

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
    positions: dict[str, int]  # By role. A role's further columns are `role_2` and so on.
    lacking: list[str]  # The missing columns, worded for an error message.
    settled: Collection[str] = ()  # Roles named by the settings, the platform or one clear name.
    # By role: further columns whose names fit it just as well.
    rivals: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ignored: Collection[int] = ()
    # Columns with a standard name whose role went to another column.
    outranked: Collection[int] = ()

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[position].strip() for role, position in self.positions.items()}

    @property
    def unused(self) -> list[str]:
        return [self.header[at].strip() for at in self._without_role()]

    @property
    def undeclared(self) -> list[int]:
        """The columns with no role whose values must be checked: rivals, and unknown names."""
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
    """One kind of file, and what the settings say of its columns."""

    formats: Sequence[AnyFormat]  # The last is the plain one, which has the standard names.
    essential: tuple[str, ...]
    hint: str
    chosen: Mapping[str, str] = field(default_factory=dict)  # role -> header, or several as A+B
    incidental: tuple[str, ...] = ()  # Roles whose columns may be duplicated or nested.
    ignored: Collection[str] = ()
    several: Collection[str] = ()  # Roles that take every column that fits, not just the first.
    vague: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Names of last resort.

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
            if name in header:  # Exactly so, for headers that differ only in case or punctuation.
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
            else:  # A platform's empty list says that it has no such column.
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
        """None for a status that nothing declares."""
        status = status_key(cell)
        return self._meanings.get((header_key(header), status), self._meanings.get(("", status)))


def named_columns(words: Iterable[str]) -> set[str]:
    """The `header_key` of each column that a status of the form `HEADER=VALUE` names."""
    return {header_key(word.partition("=")[0]) for word in words if "=" in word}


def role_of(key: str) -> str:
    """`status_2` is a further column of the role `status`."""
    return re.sub("_[0-9]+$", "", key)


def status_key(cell: str) -> str:
    """The codes -1 and 1 differ, while 1 and 1.0 do not."""
    number = re.fullmatch("(-?[0-9]+)([.]0+)?", cell.strip())
    return number[1] if number else header_key(cell) or cell.strip()


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def words_in(name: str) -> list[str]:
    """`billingAddress2` has the words billing, address."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+", spaced.lower())
