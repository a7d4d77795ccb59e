"""A node that is no longer the primary shows that to everyone who relied on it."""

import resource

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness import rpc, web
from harness.cluster import DEFAULT_LEASE_S, refusal_of
from harness.history import History
from harness.relay import Link
from harness.talk import Talk
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.release_only

HEALTH = health_pb2.HealthCheckResponse


def health_of(node):
    """What load balancers see: over HTTP, and over gRPC."""
    with rpc.open_channel(node.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), PATIENCE_S
        )
    return web.get(node.http_port, "/readyz").status, answer.status


def role_of(header):
    return header.DESCRIPTOR.fields_by_name["role"].enum_type.values_by_number[header.role].name


def test_a_primary_that_alone_loses_etcd_is_no_primary_to_anyone(cluster, stack):
    old = cluster.add(lease_s=DEFAULT_LEASE_S, relayed=True)
    cluster.begin()
    idle, subscriber = Talk(stack, old.port), Talk(stack, old.port)
    old.run("SET", "key", "old")
    assert idle("GET", "key") == "old"
    subscriber("SUBSCRIBE", "news")
    watch = rpc.call(stack.enter_context(rpc.open_channel(old.address)), "WatchService/Watch")
    position = next(watch).header.position
    cluster.settle()
    assert health_of(old) == (200, HEALTH.SERVING)

    old.to_etcd.set(Link.SILENT)
    new = cluster.settle(cluster.others(old))
    new.run("SET", "key", "new")

    talk = Talk(stack, old.port)
    assert talk("GET", "key").startswith("-MASTERDOWN")
    assert talk("ROLE")[0] == "slave"
    assert "role:slave" in talk("INFO", "replication")
    assert "replica" in talk("HELLO")
    for write in ("SET key late", "PUBLISH news late"):
        assert Talk(stack, old.port)(*write.split()).startswith("-READONLY")
    assert Talk(stack, old.port)("SUBSCRIBE", "news").startswith("-MASTERDOWN")
    assert (talk("READONLY"), talk("GET", "key")) == ("+OK", "old")

    assert refusal_of(lambda: old.call("CacheService/Get", key=b"key")).startswith("UNAVAILABLE")
    assert "READONLY" in refusal_of(lambda: old.call("CacheService/Set", key=b"key"))
    bounded = old.call("CacheService/Get", key=b"key", bound={"after": position})
    assert (bounded.value, role_of(bounded.header)) == (b"old", "ROLE_REPLICA")
    fresh = {"max_staleness": {"nanos": 1_000_000}}
    assert "STALE" in refusal_of(lambda: old.call("CacheService/Get", key=b"key", bound=fresh))
    assert old.status().HasField("upstream")

    assert (idle.rest(), subscriber.rest()) == (b"", b"")
    assert refusal_of(lambda: list(watch)).startswith("UNAVAILABLE")
    assert health_of(old)[0] == 503
    wait_until(lambda: health_of(old) == (503, HEALTH.NOT_SERVING), "it was not ready")

    old.to_etcd.set(Link.OPEN)
    assert cluster.settle() is new
    assert old.run("GET", "key") == b"new"
    wait_until(lambda: health_of(old) == (200, HEALTH.SERVING), "it was ready")


def test_a_primary_whose_disk_is_full_hands_over(cluster, stack):
    old = cluster.begin(lease_s=DEFAULT_LEASE_S).nodes[0]
    history = History(stack, cluster.nodes)
    old.run("SET", "key", "value")
    history.await_write(old)
    limits = resource.prlimit(old.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(old.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))

    history.await_write(*cluster.others(old))
    new = cluster.settle(cluster.others(old))
    assert new.run("DEL", "key") == 1
    assert Talk(stack, old.port)("ROLE")[0] == "slave"
    assert new.cause() != "LEASE_LAPSED"

    resource.prlimit(old.process.pid, resource.RLIMIT_FSIZE, limits)
    assert cluster.settle() is new
    assert old.run("GET", "key") is None
    history.stop()
    assert history.lost(new) == []
    assert history.breaches(new) == []


def test_a_promotion_during_a_long_script_is_planned_or_refused(cluster, stack, lapse):
    old, new, _ = cluster.begin(lease_s=DEFAULT_LEASE_S).nodes
    old.run("SET", "key", "value")
    runaway, probe = Talk(stack, old.port), Talk(stack, old.port)
    runaway.send(["EVAL", "while true do end", 0])  # It is stopped after lua-time-limit, 5 s.

    def is_running():
        probe.send("GET key")
        return probe.stays_silent() or probe.read() != "value"

    wait_until(is_running, "the script ran")
    outcome = lapse.run("--url", new.url, "promote")
    primary = cluster.settle()
    if outcome.code == 0:
        assert (primary, primary.cause(), primary.election().epoch_number) == (new, "PLANNED", 2)
    else:
        assert old.address in outcome.error
        assert (primary, primary.election().epoch_number) == (old, 1)
    assert primary.run("GET", "key") == b"value"


def test_without_etcd_a_demoted_node_closes_the_connections_that_wrote(primary, replica, stack):
    writer, reader = Talk(stack, primary.port), Talk(stack, primary.port)
    assert (writer("SET", "key", "value"), reader("GET", "key")) == ("+OK", "value")
    replica.catch_up(primary)
    replica.run("REPLICAOF", "NO", "ONE")
    assert primary.run("REPLICAOF", "127.0.0.1", replica.port)
    assert writer.rest() == b""
    assert reader("GET", "key") == "value"
