"""Turns a CLI command's failure into a message, an exit status and, under --json, a JSON object
with an `error` key.
"""

import io
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass

import click

from understudy.commands.common.options import print_json
from understudy.commands.common.terminal import say
from understudy_models.errors import TryAgain, UserError

_INTERRUPTED = 130


@dataclass(frozen=True)
class Ending:
    status: int
    error: str = ""


def ending_of(command: Callable[[], int | None]) -> Ending:
    """Runs the command, and prints any failure on standard error. A bug keeps its traceback."""
    try:
        return Ending(command() or 0)
    except SystemExit as leaving:
        return Ending(leaving.code if isinstance(leaving.code, int) else int(bool(leaving.code)))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Ending(error.exit_code)
    except click.Abort:
        return Ending(_INTERRUPTED, "interrupted")
    except click.ClickException as error:
        # Do not echo a stray argument: in `--token A B`, the stray B is a secret.
        message = re.sub(r"(?s)(unexpected extra arguments?) \(.*", r"\1", error.format_message())
        ending = Ending(error.exit_code, message)
    except (TryAgain, ConnectionError, TimeoutError) as error:
        ending = Ending(os.EX_TEMPFAIL, str(error))
    except (UserError, OSError) as error:
        ending = Ending(1, str(error))
    # Remove `user:password@` from any URL that the error quotes, such as one given as a file name.
    message = re.sub(r"(\w:/{1,2})[^\s/:]*:\S*@", r"\1", ending.error)
    say(f"Error: {message}".split("\n"), err=True)
    return Ending(ending.status, message)


def ending_in_json(command: Callable[[], int | None]) -> Ending:
    """Runs the command with its output buffered, so that an error can be added to the JSON object
    that the command printed.
    """
    held = io.StringIO()
    try:
        with redirect_stdout(held):
            ending = ending_of(command)
    except Exception as error:
        _print_failure(held.getvalue(), Ending(1, f"a fault in Understudy: {type(error).__name__}"))
        raise
    if ending.status:
        _print_failure(held.getvalue(), ending)
    else:
        sys.stdout.write(held.getvalue())
    return ending


def _print_failure(printed: str, ending: Ending) -> None:
    report: dict[str, object] = {}
    with suppress(ValueError, TypeError):  # The command may have failed before it printed any JSON.
        report |= json.loads(printed)
    error = ending.error or report.get("error") or f"ended with exit status {ending.status}"
    print_json(report | {"error": error, "exit_status": ending.status})
