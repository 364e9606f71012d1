"""Everything that touches Redis, on a real Sentinel group and a real Cluster."""

import time

import grpc
import pytest

from tests.support.following import has_put_back, restorer
from tests.support.gateway import PATIENT, Gateway, ids, publish, reason
from tests.support.models import GrpcModel
from tests.support.processes import eventually, free_port, understudy
from tests.support.shoppers import Desk, click, purchase
from tests.support.topologies import SERVICE, Cluster, SentinelGroup
from understudy.commands.controls import blocking, restore
from understudy.commands.status.findings import findings
from understudy.commands.status.stored import look_at_redis
from understudy.shoppers.entries import BUYING, Stream
from understudy.state.records import records, rollouts
from understudy.state.records.kinds import Block, Switch
from understudy.state.redis import history, versions
from understudy.state.redis.connection import connect, connected, on_first_use
from understudy.state.replica.follower import Follower
from understudy.state.replica.state_folder import StateFolder
from understudy.v1 import recommendation_pb2 as pb
from understudy_models.errors import UserError

PASSWORD = "hunter2-data"
TOPOLOGIES = {
    "sentinel": lambda folder: SentinelGroup(folder, PASSWORD, "hunter2-sentinel"),
    "cluster": lambda folder: Cluster(folder, PASSWORD),
}


@pytest.fixture(scope="module", params=TOPOLOGIES)
def shared(request, tmp_path_factory):
    with TOPOLOGIES[request.param](tmp_path_factory.mktemp("redis")) as deployment:
        yield deployment


@pytest.fixture
def redis(shared):
    shared.primary.client.flushall()
    with connected(shared.url) as client:
        yield client


def followed(follower):
    follower.poll()
    assert follower.problems == {}
    return follower.snapshot.shop("default")


def test_publishing_and_rollback_are_followed(redis):
    follower = Follower(lambda: redis, None)
    publish(redis, ["A"])
    publish(redis, ["B"])
    assert followed(follower).lists.bestsellers == {"": ["B"]}

    versions.roll_back(redis, versions.LISTS, "default")

    assert followed(follower).lists.bestsellers == {"": ["A"]}
    actions = [entry.action for entry in history.entries(redis, "default")]
    assert actions == ["rollback", "publish", "publish"]


def test_a_publication_that_was_overtaken_changes_nothing(redis):
    live = publish(redis, ["A"])
    late = versions.Version.pack(versions.LISTS, "default", "an-older-one", {}, {})

    with pytest.raises(versions.Superseded):
        versions.publish(redis, [late])

    assert versions.live_id(redis, versions.LISTS, "default") == live


def test_blocks_and_the_switch_are_followed(shared, redis):
    understudy("block", "A", "B", "--redis-url", shared.url)
    blocking.set_blocked(redis, "default", ["B"], False, "")
    records.add(redis, Switch(store="default", off=True))

    shop = followed(Follower(lambda: redis, None))

    assert (shop.blocked, shop.switched_off) == ({"A"}, True)


def test_a_write_that_finds_nothing_to_do_leaves_the_client_usable(redis):
    records.add(redis, Switch(store="default", off=True))
    records.add(redis, Switch(store="default", off=False), unless_after=0)

    assert [record.off for record in records.read(redis)] == [True]


def test_events_count_once_and_can_be_forgotten(redis):
    desk = Desk(redis)
    events = [purchase("A"), click("B", desk.request_id())]
    assert [desk.record(*events), desk.record(*events)] == [2, 0]
    assert desk.session() == (["B"], [], ["A"])
    assert desk.forget() == 4
    assert Desk(redis).session() == ([], [], [])


def test_rollout_tallies_add_up(redis):
    tally = rollouts.Tally({("candidate", "personal"): 3})
    rollouts.add_to_tally(redis, "default", 1.0, tally)

    assert rollouts.add_to_tally(redis, "default", 1.0, tally) == (tally + tally, tally + tally)


def test_a_wiped_redis_is_restored_from_a_state_folder(shared, redis, tmp_path):
    live = publish(redis, ["A"])
    records.add(redis, Block(store="default", product_id="B"))
    follower = Follower(lambda: redis, StateFolder(tmp_path))
    followed(follower)
    shared.primary.client.flushall()
    follower.poll()
    assert list(follower.problems) == ["redis_emptied"]

    restore.restore(redis, tmp_path)

    assert followed(follower).blocked == {"B"}
    assert versions.live_id(redis, versions.LISTS, "default") == live
    assert list(records.read(redis).blocks("default")) == ["B"]


def test_a_gateway_refills_a_wiped_redis(shared, redis):
    live = publish(redis, ["A"])
    records.add(redis, Block(store="default", product_id="B"))
    follower = Follower(client := on_first_use(shared.url, 10), None, restorer=restorer(client))
    followed(follower)
    shared.primary.client.flushall()

    has_put_back(follower)

    assert versions.live_id(redis, versions.LISTS, "default") == live
    assert followed(Follower(lambda: redis, None)).blocked == {"B"}
    assert not findings(look_at_redis(shared.url, set(), None, time.time()), [], 86400)


def test_a_new_release_does_not_hide_that_blocks_were_lost(shared, redis):
    records.add(redis, Block(store="default", product_id="B"))
    follower = Follower(lambda: redis, None)
    followed(follower)
    shared.primary.client.flushall()
    publish(redis, ["A"])

    follower.poll()

    assert list(follower.problems) == ["other_deployment"]


def test_a_wrong_password_is_reported_without_either_password(shared):
    url = shared.url.replace("hunter2", "hunter2-wrong")

    with pytest.raises(UserError, match=r"(?i)password|auth") as refusal, connected(url) as redis:
        redis.get("anything")

    assert "hunter2" not in str(refusal.value)


def test_one_live_address_among_those_listed_is_enough(shared, redis):
    live = publish(redis, ["A"])

    with connected(shared.url.replace("@", f"@127.0.0.1:{free_port()},")) as client:
        assert versions.live_id(client, versions.LISTS, "default") == live


def test_a_cluster_that_is_not_yet_formed_is_worth_trying_again(tmp_path):
    with Cluster(tmp_path).primary as node:
        url = f"redis+cluster://127.0.0.1:{node.port}"
        done = understudy("switch", "off", "--redis-url", url, check=False)
    assert (done.returncode, "no slots" in done.stderr) == (75, True), done.stderr


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_gateway_starts_before_redis_and_rides_out_a_failover(topology, tmp_path):
    deployment = TOPOLOGIES[topology](tmp_path)
    purchase = pb.RecordEventsRequest(
        user_id="u1", events=[{"type": pb.EVENT_TYPE_PURCHASE, "product_id": "A"}]
    )

    def recorded():
        try:
            return gateway.stub.RecordEvents(purchase, timeout=30)
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.UNAVAILABLE

    with (
        GrpcModel() as model,
        Gateway(tmp_path, deployment.url, model.url, *PATIENT) as gateway,
        deployment,
    ):
        with connected(deployment.url) as redis:
            publish(redis, ["A", "B"])
        gateway.until(lambda answer: ids(answer) == ["A", "B"])

        deployment.fail_over()
        survivor = getattr(deployment, "sentinels", deployment.nodes)[0]

        assert ids(gateway.recommend()) == ["A", "B"]
        with connected(deployment.url.replace("@", f"@127.0.0.1:{survivor.port},")) as redis:
            publish(redis, ["C", "D"])
            records.add(redis, Switch(store="default", off=True))
            gateway.until(lambda answer: ids(answer) == ["C", "D"])
            gateway.until(lambda answer: reason(answer) == "switched_off", user_id="u1")
            eventually(recorded)
            assert redis.xlen(Stream(BUYING, "default").key) == 1
        assert gateway.events("internal_error") == []
        assert "hunter2" not in gateway.log.read_text()


def test_a_long_wait_for_the_sentinels_uses_up_no_connections(tmp_path):
    group = SentinelGroup(tmp_path)
    follower = Follower(on_first_use(group.url, 10), None)
    for _ in range(300):
        follower.poll()
    assert "refused" in follower.problems["redis"][:500]

    with group:
        publish(group.primary.client, ["A"])
        assert followed(follower).lists.bestsellers == {"": ["A"]}


def test_a_planned_failover_is_followed_while_the_old_primary_still_answers(tmp_path):
    with SentinelGroup(tmp_path, down_after_ms=30_000) as group:
        old, new, leader = group.primary, group.replica, group.sentinels[0].client
        publish(old.client, ["A"])
        follower = Follower(on_first_use(group.url, 10), None)
        followed(follower)
        group.settle()
        # Sentinel takes about ten seconds to demote it; here it never can.
        old.client.execute_command("ACL SETUSER default -multi -exec -slaveof -replicaof -client")

        leader.sentinel_failover(SERVICE)
        eventually(lambda: leader.sentinel_master(SERVICE)["port"] == new.port)
        publish(new.client, ["B"])

        eventually(lambda: followed(follower).lists.bestsellers == {"": ["B"]})


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:{port}",
        "http://127.0.0.1:{port}",
        "redis+ring://127.0.0.1:{port}",
        "redis+sentinel://127.0.0.1:{port}",
        "redis+sentinel://127.0.0.1:{port}/shop?colour=red",
        "redis+cluster://127.0.0.1:port",
        "redis+cluster://127.0.0.1:{port}/3",
        "redis+cluster://127.0.0.1:{port}?colour=red",
        "redis://127.0.0.1:{port}?colour=red",
        "redis://127.0.0.1:{port}/three",
        # Passwords that were not percent-encoded, so that their start reads as a port.
        "redis://:{port}/hunter2@127.0.0.1:{port}",
        "redis://:{port}#hunter2@127.0.0.1:{port}",
        "redis://127.0.0.1:{port}?password=x@hunter2",
    ],
)
@pytest.mark.parametrize("opening", [connect, on_first_use])
def test_a_malformed_url_is_refused_at_once_and_not_quoted(url, opening):
    with pytest.raises(UserError, match="--redis-url must look like") as refusal:
        opening(url.format(port=free_port()), 1)

    assert "hunter2" not in str(refusal.value)
