"""Widget titles by locale."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from understudy_models.errors import UserError

Titles = Callable[[str], Mapping[str, str]]

BUILT_IN = {
    "en": {
        "for_you": "Recommended for you",
        "buy_again": "Buy it again",
        "related": "Often bought together",
        "bestseller": "Most popular right now",
        "category": "Popular in this category",
        "stale": "Bestsellers",
        "new_arrivals": "New arrivals",
        "curated": "Our picks",
    },
    "ko": {
        "for_you": "당신을 위한 추천",
        "buy_again": "다시 구매하기",
        "related": "함께 구매한 상품",
        "bestseller": "지금 가장 인기 있는 상품",
        "category": "이 카테고리의 인기 상품",
        "stale": "베스트셀러",
        "new_arrivals": "신상품",
        "curated": "엄선한 상품",
    },
}


def build_titles(configured: Mapping[str, Mapping[str, str]], default_locale: str) -> Titles:
    """Each title comes from the most specific locale that has it: ko-KR, ko, the default, en."""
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
    if not tables.keys() & _widening(default_locale):
        raise UserError(f"--default-locale: there are no titles for {default_locale!r}")

    @lru_cache(maxsize=256)
    def titles_for(locale: str) -> Mapping[str, str]:
        chain = [*_widening(locale), *_widening(default_locale), "en"]
        return {k: v for tag in reversed(chain) for k, v in tables.get(tag, {}).items()}

    return titles_for


def _widening(locale: str) -> list[str]:
    parts = locale.lower().replace("_", "-").split("-")
    return ["-".join(parts[:length]) for length in range(len(parts), 0, -1)]
