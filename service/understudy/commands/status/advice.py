"""The types for the problems and undo steps that `understudy status` prints, and their shared
phrases.
"""

import shlex
from dataclasses import dataclass

from understudy.commands.status.stored import Decision
from understudy.core.defaults import DEFAULT_STORE

RESTORE = "understudy restore STATE_DIR"
FALLBACK = "the bestsellers or, without them, the next fallback"
LAST_GOOD = "the gateway's last good copy"
AS_USUAL = "everything as usual"
WITHOUT_NEW_EVENTS = "answers that ignore new events"
BRING_REDIS_BACK = "bring Redis back; until then, set `blocked` and `switched_off` in --config"
ENABLE_COMMANDS = "enable those commands, or use another Redis"
UPGRADE = "upgrade every server and job, or go back as the newer release's changelog says"
UPGRADE_REDIS = "upgrade Redis to 6.2 or later"


@dataclass(frozen=True)
class Finding:
    code: str
    problem: str
    serving: str
    next: str


@dataclass(frozen=True)
class Undo:
    what: str
    command: str


def who(decision: Decision) -> str:
    return f"by {decision.by} at {decision.at}" + (f": {decision.note}" if decision.note else "")


def command(words: str, store: str, undone: Decision | None = None, argument: str = "") -> str:
    scope = [] if store == DEFAULT_STORE else [f"--store={store}"]
    if undone and undone.all_stores:
        scope = ["--all-stores"]
    arguments = ["--", argument] if argument.startswith("-") else filter(None, [argument])
    return shlex.join(["understudy", *words.split(), *scope, *arguments])
