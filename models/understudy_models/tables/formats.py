"""Which column plays which role, in any kind of file whose formats are declared."""

import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    advice: str = ""  # For when an essential column is missing.


AnyFormat = TypeVar("AnyFormat", bound=Format, covariant=True, default=Format)


@dataclass(frozen=True)
class Layout(Generic[AnyFormat]):
    format: AnyFormat
    header: Sequence[str]
    positions: dict[str, int]  # by role
    lacking: list[str]  # What was needed and not found, in words.

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[position].strip() for role, position in self.positions.items()}

    @property
    def unused(self) -> list[str]:
        used = set(self.positions.values())
        return [name.strip() for at, name in enumerate(self.header) if at not in used and name]


@dataclass(frozen=True)
class Schema(Generic[AnyFormat]):
    """One kind of file, and the headers that the user chose for its roles."""

    formats: Sequence[AnyFormat]  # The last is the plain one.
    essential: tuple[str, ...]
    hint: str
    chosen: Mapping[str, str] = field(default_factory=dict)
    incidental: tuple[str, ...] = ()  # Roles for whose sake no file is refused.

    def check_roles(self, flag: str) -> None:
        roles = self.formats[-1].columns
        if unknown := [role for role in self.chosen if role not in roles]:
            raise UserError(f"{flag} {unknown[0]}=…: the roles are {', '.join(roles)}")

    def match(self, header: Sequence[str]) -> Layout[AnyFormat]:
        present = {header_key(name): at for at, name in reversed(list(enumerate(header)))}
        present.pop("", None)
        known = next(f for f in self.formats if all(header_key(n) in present for n in f.known_by))
        positions, lacking = {}, []
        for role, plain in {**dict.fromkeys(self.chosen, ()), **self.formats[-1].columns}.items():
            chosen = self.chosen.get(role)
            own = known.columns.get(role, plain)  # An empty list says that it has no such column.
            names = [chosen] if chosen is not None else [*own, *plain] if own else []
            found = [present[key] for key in map(header_key, names) if key in present]
            if found:
                positions[role] = header.index(chosen) if chosen in header and chosen else found[0]
            elif chosen or role in self.essential:
                lacking.append(f"named {chosen!r}" if chosen else f"for {role}")
        return Layout(known, header, positions, lacking)


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
