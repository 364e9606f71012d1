"""Real Sentinel and Cluster deployments on loopback."""

from contextlib import ExitStack, suppress

from redis import Redis, RedisError
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tests.support.processes import RedisServer, eventually, free_port
from understudy.state.redis import keys

SERVICE = "shop"
_QUICK_SYNC = ("--repl-diskless-sync-delay", 0, "--repl-diskless-load", "swapdb")


def _node(folder, password, tls, *options):
    """With `tls`, an Authority, it speaks nothing but mutual TLS."""
    node = RedisServer(folder, *options, "--requirepass", password)
    if tls:
        node.command += ["--port", "0", "--tls-port", str(node.port), "--tls-replication", "yes"]
        node.command += ["--tls-cert-file", str(tls.cert), "--tls-key-file", str(tls.key)]
        node.command += ["--tls-ca-cert-file", str(tls.ca), "--tls-cluster", "yes"]
        node.url = f"rediss://127.0.0.1:{node.port}?{tls.redis_query}"
    node.client = Redis.from_url(node.url, password=password)
    return node


def _url(topology, password, tls, nodes, path="", options=()):
    login, hosts = password and f":{password}@", ",".join(f"127.0.0.1:{n.port}" for n in nodes)
    query = "&".join([*options, tls.redis_query] if tls else options)
    return f"redis{'s' * bool(tls)}+{topology}://{login}{hosts}{path}?{query}".rstrip("?")


def _is_linked(node):
    return node.client.info("replication").get("master_link_status") == "up"


class SentinelGroup:
    """A primary, its replica and three Sentinels."""

    def __init__(self, folder, password="", sentinel_password="", tls=None, down_after_ms=1000):
        self.nodes, self.sentinels = [], []
        for name in ("first", "second"):
            (folder / name).mkdir()
            options = (*_QUICK_SYNC, "--masterauth", password)
            self.nodes.append(_node(folder / name, password, tls, *options))
        for _ in range(3):
            sentinel = _node(folder, sentinel_password, tls)
            config = folder / f"sentinel-{sentinel.port}.conf"
            config.write_text(
                f"sentinel monitor {SERVICE} 127.0.0.1 {self.nodes[0].port} 2\n"
                f'sentinel auth-pass {SERVICE} "{password}"\n'
                f"sentinel down-after-milliseconds {SERVICE} {down_after_ms}\n"
                f"sentinel failover-timeout {SERVICE} 3000\n"
            )
            sentinel.command[1:1] = [str(config), "--sentinel"]
            self.sentinels.append(sentinel)
        own_login = [f"sentinel_password={sentinel_password}"] if sentinel_password else []
        self.url = _url("sentinel", password, tls, self.sentinels, f"/{SERVICE}", own_login)

    def __enter__(self):
        with ExitStack() as stack:
            first, second = map(stack.enter_context, self.nodes)
            second.client.replicaof("127.0.0.1", first.port)
            eventually(lambda: _is_linked(second))
            for sentinel in self.sentinels:
                stack.enter_context(sentinel)
            self.settle()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _states(self):
        return [s.client.sentinel_master(SERVICE) for s in self.sentinels if s.process]

    @property
    def primary(self):
        port = max(self._states(), key=lambda state: state["config-epoch"])["port"]
        return next(node for node in self.nodes if node.port == port)

    @property
    def replica(self):
        primary = self.primary
        return next(node for node in self.nodes if node is not primary)

    def settle(self):
        """Waits until the Sentinels agree on a healthy primary and its replica is in step."""

        def settled():
            primary, replica = self.primary, self.replica
            with suppress(RedisError):  # Sentinel closes a node's connections as it changes it.
                return (
                    all(
                        (state["port"], state["flags"], state["num-other-sentinels"])
                        == (primary.port, "master", 2)
                        for state in self._states()
                    )
                    and _is_linked(replica)
                    and _has_caught_up(replica, primary)
                )

        eventually(settled, within=90)

    def fail_over(self):
        """Kills the primary and waits for its successor. Returns the dead node."""
        self.settle()
        dead = self.primary
        dead.kill()
        eventually(lambda: all(state["port"] != dead.port for state in self._states()), within=90)
        return dead

    def rejoin(self, dead):
        dead.start().client.replicaof("127.0.0.1", self.primary.port)
        self.settle()


class Cluster:
    """Three primaries, and a replica of the one that holds Understudy's keys."""

    def __init__(self, folder, password="", tls=None):
        self.nodes = []
        for number in range(4):
            (home := folder / f"node-{number}").mkdir()
            bus_port = free_port()
            options = ["--cluster-enabled", "yes", "--cluster-port", bus_port, *_QUICK_SYNC]
            options += ["--cluster-node-timeout", 1500, "--masterauth", password]
            node = _node(home, password, tls, *options)
            node.bus_port = bus_port
            self.nodes.append(node)
        _, self.primary, _, self.replica = self.nodes
        self.url = _url("cluster", password, tls, [self.primary])  # The one that a failover kills.

    def __enter__(self):
        ours = key_slot(keys.HEADS.encode())
        shares = [(0, ours - 1), (ours, ours), (ours + 1, REDIS_CLUSTER_HASH_SLOTS - 1)]
        with ExitStack() as stack:
            for epoch, node in enumerate(self.nodes, start=1):
                stack.enter_context(node).client.cluster("SET-CONFIG-EPOCH", epoch)
            for node, share in zip(self.nodes, shares, strict=False):
                node.client.cluster("ADDSLOTSRANGE", *share)
            for node in self.nodes:
                for other in self.nodes:
                    node.client.cluster("MEET", "127.0.0.1", other.port, other.bus_port)
            eventually(lambda: all(map(_is_serving, self.nodes)))
            self.replica.client.cluster("REPLICATE", self.primary.client.cluster("MYID"))
            eventually(lambda: _is_linked(self.replica))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def fail_over(self):
        eventually(lambda: _has_caught_up(self.replica, self.primary))
        self.primary.kill()
        eventually(lambda: self.replica.client.info("replication")["role"] == "master", within=90)
        eventually(lambda: all(_is_serving(node) for node in self.nodes if node.process))


def _is_serving(node):
    return node.client.cluster("INFO")["cluster_state"] == "ok"


def _has_caught_up(replica, primary):
    written = primary.client.info("replication")["master_repl_offset"]
    return replica.client.info("replication")["slave_repl_offset"] >= written
