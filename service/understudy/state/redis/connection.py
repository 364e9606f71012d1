"""A Redis client from a URL, for a single server, Sentinel or Cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from threading import Thread
from typing import Any, cast
from urllib.parse import urlsplit

from redis import ConnectionPool, Redis, RedisCluster, Sentinel, exceptions
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import RedisClusterException, RedisError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

from understudy.core.urls import without_secrets
from understudy_models.errors import TryAgain, UserError

REDIS_ERRORS = (RedisError, RedisClusterException, OSError)

_REFUSALS = (exceptions.AuthenticationError, exceptions.AuthorizationError)
_PASSING = (
    exceptions.ConnectionError,  # This includes a Redis server that is still loading its data.
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    RedisClusterException,
)
_FORMS = (
    "redis://HOST:PORT/DB, unix:///PATH, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or "
    "redis+cluster://HOST:PORT,HOST:PORT (rediss for TLS; percent-encode the password)"
)
_ASK_SENTINELS_SECONDS = 0.5


def connect(url: str, timeout: float) -> Redis:
    """Returns a Redis client. Only a Cluster client connects at once; others connect on use."""
    return _opener(url, timeout)()


@contextmanager
def connected(url: str) -> Iterator[Redis]:
    """Yields a Redis client for a CLI command. Redis errors become UserErrors, with no password."""
    try:
        with connect(url, timeout=10) as client:
            yield client
    except (RedisError, RedisClusterException) as error:
        failure = TryAgain if may_pass(error) else UserError
        raise failure(f"Redis at {without_secrets(url)} failed: {cause_of(error)}") from None


def cause_of(error: Exception) -> str:
    # redis-py's text before "caused error" quotes the data that was sent.
    return str(error).rpartition("caused error: ")[2]


def may_pass(error: Exception) -> bool:
    """Whether the error is temporary, so that a retry may work without anyone fixing anything."""
    refused = isinstance(error, _REFUSALS) or isinstance(error.__cause__, _REFUSALS)
    return isinstance(error, _PASSING) and not refused


def on_first_use(url: str, timeout: float = 0.5) -> Callable[[], Redis]:
    """Returns a function that connects on first use, so a server can start while Redis is down."""
    client = cache(_opener(url, timeout))
    if urlsplit(url).scheme.endswith("+sentinel"):
        Thread(target=_keep_to_primary, args=[client().connection_pool], daemon=True).start()
    return client


def _opener(url: str, timeout: float) -> Callable[[], Redis]:
    """Returns a function that makes the client. Checks the URL without touching the network."""
    try:
        parts = urlsplit(url)
        scheme, _, topology = parts.scheme.partition("+")
        login, at, hosts = parts.netloc.rpartition("@")
        path = parts.path
        if "#" in url or "@" in parts.query:
            raise ValueError("part of a password would be taken for an address, and shown")
        if topology == "sentinel":
            service, _, path = path.strip("/").partition("/")
            path = f"/{path}"
        if scheme != "unix":
            # Reject a database that is not a number, for which redis-py would quietly use database
            # 0.
            int(path.strip("/") or 0)
        plain_url = f"{scheme}://{login}{at}{'' if topology else hosts}{path}?{parts.query}"
        options: dict[str, Any] = parse_url(plain_url)  # type: ignore[no-untyped-call]
        # The default of ten retries turns a frozen server into a wait of many timeouts.
        options |= {"retry": Retry(NoBackoff(), 0)}
        options = {"socket_timeout": timeout, "socket_connect_timeout": timeout} | options
        own_login = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        ConnectionPool(**options).make_connection()  # Checks the options, sends nothing.
        if not topology:
            return lambda: Redis.from_pool(ConnectionPool(**options))
        options["ssl"] = bool(options.pop("connection_class", None))
        if topology == "cluster" and scheme != "unix" and not options.pop("db", 0):
            return partial(_cluster, _addresses(hosts, 6379), options)
        if topology == "sentinel" and scheme != "unix" and service and "@" not in service:
            own_options = options | own_login | {"db": 0}
            sentinels = _Sentinels(_addresses(hosts, 26379), 0, own_options, **options)
            return partial(sentinels.master_for, service)
    except (ValueError, TypeError, RedisError):
        pass  # These errors' messages can quote the password.
    raise UserError(f"--redis-url must look like {_FORMS}")


def _addresses(hosts: str, default_port: int) -> list[tuple[str, int]]:
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not all(address.hostname for address in addresses):
        raise ValueError("no host")
    return [(str(address.hostname), address.port or default_port) for address in addresses]


def _cluster(addresses: list[tuple[str, int]], options: dict[str, Any]) -> Redis:
    try:
        client = RedisCluster(
            startup_nodes=[ClusterNode(*address) for address in addresses],  # type: ignore[no-untyped-call]
            # Keep the configured host names, which still work after all nodes get new addresses.
            dynamic_startup_nodes=False,
            require_full_coverage=False,  # All of our keys are in one slot.
            **options,
        )
    except IndexError:  # redis-py takes the first primary, of which a new Cluster has none.
        raise RedisClusterException("the Cluster has no slots assigned yet") from None
    return cast(Redis, client)


class _Sentinels(Sentinel):
    def discover_master(self, service_name: str) -> tuple[str, int]:
        """Replaces redis-py's method, which reorders its list in place (so two threads can lose a
        Sentinel) and whose error buries the cause under each client's settings."""
        causes = []
        for sentinel in self.sentinels:
            try:
                state = cast(dict[str, Any], sentinel.sentinel_masters()).get(service_name)
            except RedisError as error:
                causes.append(str(error))
                continue
            if state and self.check_master_state(state, service_name):  # type: ignore[no-untyped-call]
                self.sentinels = sorted(self.sentinels, key=lambda other: other is not sentinel)
                return state["ip"], state["port"]
            causes.append("It is down." if state else "No service has that name.")
        raise MasterNotFoundError(
            f"no Sentinel names a primary for {service_name!r}: {' '.join(dict.fromkeys(causes))}"
        )


def _keep_to_primary(pool: SentinelConnectionPool) -> None:
    """Keeps asking the Sentinels which server is the primary.

    redis-py asks only when a connection breaks, but a former primary can go on answering.
    """
    while True:
        time.sleep(_ASK_SENTINELS_SECONDS)
        with suppress(*REDIS_ERRORS):
            pool.get_master_address()  # type: ignore[no-untyped-call]
