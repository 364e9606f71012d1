"""Keeps a model's replicas in step with what its URLs resolve to."""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from understudy.model_client.scheduling.replicas import Replica

_LOOPBACK = ["127.0.0.1", "::1"]


class ReplicaAddress(NamedTuple):
    url: str
    ip: str  # The replica's IP address, or the URL's host name until DNS has resolved it.

    @property
    def is_resolved(self) -> bool:
        with suppress(ValueError):
            return bool(ip_address(self.ip))
        return False

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return f"[{self.ip}]:{port}" if ":" in self.ip else f"{self.ip}:{port}"


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def resolve(host: str) -> list[str]:
    """Returns the host's IP addresses, or an empty list if DNS cannot resolve it just now."""
    if host == "localhost":  # A server may listen on either address, whatever /etc/hosts says.
        return _LOOPBACK
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Discovery:
    def __init__(
        self,
        urls: Sequence[str],
        new_replica: Callable[[ReplicaAddress], Replica],
        use: Callable[[Sequence[Replica]], None],
        resolve: Callable[[str], list[str]] = resolve,
    ) -> None:
        self._new_replica, self._use, self._resolve = new_replica, use, resolve
        self._ips = {url: [host_of(url)] for url in urls}
        self._replicas: dict[ReplicaAddress, Replica] = {}
        self._retired: list[Replica] = []

    def poll(self) -> None:
        """Resolves the model's URLs again. A name that does not resolve keeps its
        last addresses."""
        for url, known in self._ips.items():
            self._ips[url] = self._resolve(host_of(url)) or known
        for replica in [replica for replica in self._retired if not replica.in_flight]:
            self._retired.remove(replica)
            replica.transport.close()
        addresses = [ReplicaAddress(url, ip) for url, ips in self._ips.items() for ip in ips]
        if set(addresses) != self._replicas.keys():
            self._replace({a: self._replicas.get(a) or self._new_replica(a) for a in addresses})

    def reconnect(self) -> None:
        """Opens every replica anew. Calls in flight finish on the old connections."""
        self._replace({address: self._new_replica(address) for address in self._replicas})

    def _replace(self, replicas: dict[ReplicaAddress, Replica]) -> None:
        before, self._replicas = self._replicas, replicas
        self._use(list(replicas.values()))
        self._retired += [
            old for address, old in before.items() if replicas.get(address) is not old
        ]
