"""Partitions: packets that vanish, inside the drill's own network namespace."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_INSIDE = "UNDERSTUDY_DRILL_NAMESPACE"
GROUP = 64_123  # One gateway runs under it, so that its packets can be told from the other's.


def enter_own_namespace() -> None:
    """Starts this program again in there. It returns where that is not permitted, or is done."""
    if isolated():
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    elif all(map(shutil.which, ("unshare", "setpriv", "ip", "nft"))):
        unshare = ["unshare", "--net"]
        if not subprocess.run(
            [*unshare, "nft", "add table inet probe"], capture_output=True
        ).returncode:
            os.execvpe(
                "unshare", [*unshare, *sys.orig_argv], os.environ | {_INSIDE: str(os.getpid())}
            )


def isolated() -> bool:
    return os.environ.get(_INSIDE) == str(os.getpid())


@contextmanager
def cut_off(name: str, ports: Iterable[int], group: int | None = None) -> Iterator[None]:
    """Nothing reaches these ports: from anywhere, or from the processes of one group."""
    assert isolated(), "the machine's own firewall is never touched"
    sender = f"meta skgid {group}" if group else ""
    rule = f"{sender} tcp dport {{ {', '.join(map(str, ports))} }} drop"
    table = (
        f"table inet {name} {{\nchain out {{\ntype filter hook output priority 0\n{rule}\n}}\n}}"
    )
    subprocess.run(["nft", "-f", "-"], input=table.encode(), check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete", "table", "inet", name], check=True)
