"""Widget titles by locale."""

import tomllib
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from understudy_models.errors import UserError
from understudy_models.placements import ALSO_VIEWED

Titles = Callable[[str], Mapping[str, str]]

BUILT_IN: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
)
# In a language that lacks this one title, `also_viewed` is answered as `similar`.
_REQUIRED = [name for name in BUILT_IN["en"] if name != ALSO_VIEWED]
_WRITTEN_AS = dict.fromkeys(("zh-tw", "zh-hk", "zh-mo"), "zh-hant")


def build_titles(configured: Mapping[str, Mapping[str, str]], default_locale: str) -> Titles:
    """Builds the titles for each locale. A title missing from fr-CA, say, is taken from fr."""
    tables = dict(BUILT_IN)
    for locale, titles in configured.items():
        for name, title in titles.items():
            if name not in BUILT_IN["en"] or not title.strip():
                raise UserError(
                    f"--titles: {locale}.{name} must be a non-empty title, named one of "
                    + ", ".join(BUILT_IN["en"])
                )
        tag = _widening(locale)[0]
        tables[tag] = {**tables.get(tag, {}), **titles}

    def own_titles(locale: str) -> dict[str, str]:
        return {k: v for tag in reversed(_widening(locale)) for k, v in tables.get(tag, {}).items()}

    for locale in configured:
        if missing := [name for name in _REQUIRED if name not in own_titles(locale)]:
            raise UserError(
                f"--titles: {locale} lacks {', '.join(missing)}, so a page would mix languages"
            )
    if not (default := own_titles(default_locale)):
        raise UserError(f"--default-locale: there are no titles for {default_locale!r}")
    return lru_cache(maxsize=256)(lambda locale: own_titles(locale) or default)


def _widening(locale: str) -> list[str]:
    parts = locale.lower().replace("_", "-").split("-")
    tags = ["-".join(parts[:length]) for length in range(len(parts), 0, -1)]
    return [wider for tag in tags for wider in (tag, _WRITTEN_AS.get(tag)) if wider]
