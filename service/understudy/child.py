"""The entry point of the child processes of `understudy run` and `understudy up`, as in `python -m
understudy.child model serve`.

The parent process sends some of the command's parameters pickled on standard input, which keeps
secrets out of the process list. The other parameters come from environment variables and the
settings file, as usual.
"""

import pickle
import sys
from functools import partial
from typing import Any

import click


def main() -> None:
    from understudy import cli  # Imported late, since a server's workers re-import this module.

    fixed = pickle.load(sys.stdin.buffer)
    command: Any = cli.understudy
    for word in sys.argv[1:]:
        command = command.commands[word]
    others = [parameter for parameter in command.params if parameter.name not in fixed]
    callback = partial(command.callback, **fixed)
    cli.main([], click.Command(command.name, params=others, callback=callback))


if __name__ == "__main__":
    main()
