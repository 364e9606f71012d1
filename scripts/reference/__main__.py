"""Generates docs/reference/ from the source: `python -m scripts.reference [--check]`."""

import argparse
import sys

from scripts.reference import api, command_line, formats, monitoring
from scripts.reference.markdown import ROOT

PAGES = {
    "commands.md": command_line.commands_page,
    "settings.md": command_line.settings_page,
    "api.md": api.page,
    "metrics.md": monitoring.metrics_page,
    "alerts.md": monitoring.alerts_page,
    "formats.md": formats.page,
}
NOTICE = "<!-- Generated from the source by `make reference`. Do not edit. -->"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date")
    check = parser.parse_args().check
    outdated = []
    for name, blocks in PAGES.items():
        file, text = ROOT / "docs/reference" / name, "\n\n".join([NOTICE, *blocks()]) + "\n"
        if not check:
            file.write_text(text, encoding="utf-8")
        elif not file.exists() or file.read_text(encoding="utf-8") != text:
            outdated.append(name)
    if outdated:
        sys.exit(f"Out of date in docs/reference: {', '.join(outdated)}. Run `make reference`.")


main()
