"""Every link in the manual, and every mention of a page elsewhere, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])
FOLDERS = ("service", "models", "deploy", "examples", "benchmarks", "scripts", "protos")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose(page)))
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links
        if not exists(page.parent / path if path else page, anchor)
    ]
    assert broken == []


def test_messages_help_texts_and_comments_name_pages_that_exist():
    files = [ROOT / "Makefile", *PAGES, *(f for name in FOLDERS for f in (ROOT / name).rglob("*"))]
    broken = [
        f"{file.relative_to(ROOT)}: {path}#{anchor}"
        for file in files
        if file.is_file() and not {"__pycache__", "node_modules"} & set(file.parts)
        for path, anchor in re.findall(
            r"\b(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text("utf-8", errors="replace")
        )
        if not exists(ROOT / path, anchor)
    ]
    assert broken == []


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_source_files_that_a_page_names_exist(page):
    roots = (ROOT, ROOT / "service/understudy", ROOT / "models/understudy_models")
    paths = re.findall(r"`(\w+/[\w/]*\.(?:py|toml))`", prose(ROOT / page))
    assert paths
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
