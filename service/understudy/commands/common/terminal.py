"""Printing what may hold users' text."""

from collections.abc import Iterable

import click


def say(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
