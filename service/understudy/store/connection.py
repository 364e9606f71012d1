"""A Redis client from a URL, for a single server, Sentinel or Cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast
from urllib.parse import urlsplit

from redis import Redis, RedisCluster, Sentinel
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import RedisClusterException, RedisError
from redis.retry import Retry

from understudy.urls import without_secrets
from understudy_models.errors import UserError

REDIS_ERRORS = (RedisError, RedisClusterException, OSError)

_FORMS = (
    "redis://HOST:PORT/DB, unix:///PATH, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or "
    "redis+cluster://HOST:PORT (rediss for TLS; percent-encode the password)"
)


def connect(url: str, timeout: float) -> Redis:
    """Only a Cluster client touches the network here; the others wait for their first command."""
    # The default of ten retries turns a frozen server into a wait of many timeouts.
    limits: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "retry": Retry(NoBackoff(), 0),
    }
    try:
        scheme, _, topology = urlsplit(url).scheme.partition("+")
        if not topology:
            client = Redis.from_url(url, **limits)
            client.connection_pool.make_connection()  # Checks the URL's options, sends nothing.
            client.connection_pool.reset()
            return client
        if topology == "cluster":
            plain_url = urlsplit(url)._replace(scheme=scheme).geturl()
            return cast(Redis, RedisCluster.from_url(plain_url, **limits))
        if topology == "sentinel":
            return _through_sentinels(url, scheme, limits)
    except (ValueError, TypeError):
        pass  # Their text can quote the password.
    raise UserError(f"--redis-url must look like {_FORMS}")


@contextmanager
def connected(url: str) -> Iterator[Redis]:
    """A client for one command, whose failures become a message without the password."""
    try:
        with connect(url, timeout=10) as client:
            yield client
    except (RedisError, RedisClusterException) as error:
        raise UserError(f"Redis at {without_secrets(url)} failed: {error}") from None


def on_first_use(url: str, timeout: float) -> Callable[[], Redis]:
    """For servers, which must start even when a Cluster cannot be reached."""
    client = cache(lambda: connect(url, timeout))
    if "+cluster:" not in url:
        client()  # Refuses a malformed URL now.
    return client


def _through_sentinels(url: str, scheme: str, limits: dict[str, Any]) -> Redis:
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("no service name")
    options: dict[str, Any] = parse_url(f"{scheme}://{login}{at}/{database}?{parts.query}")  # type: ignore[no-untyped-call]
    options |= limits | {"ssl": bool(options.pop("connection_class", None))}
    own_login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinel_options = options | own_login | {"db": 0}
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinels = Sentinel(
        [(address.hostname or "", address.port or 26379) for address in addresses],
        sentinel_kwargs=sentinel_options,
        **options,
    )
    return cast(Redis, sentinels.master_for(service))
