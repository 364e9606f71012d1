"""Prints lines safely, although they may contain text from users' files or requests."""

from collections.abc import Iterable

import click


def say(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)


def printable(text: str) -> str:
    """Escapes control characters, so that users' text cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
