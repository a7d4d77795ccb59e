"""With failover-max-loss-ms 0, no client learns of a write that an election could lose."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.relay import Link
from harness.talk import Talk
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only

SYNCHRONOUS = ("--failover-max-loss-ms", 0)


def test_no_one_hears_of_a_write_while_a_listed_replica_lacks_it(cluster, stack):
    primary, healthy, silent = cluster.begin(*SYNCHRONOUS, relayed=True).nodes
    writer, reader, listener = (Talk(stack, primary.port) for _ in range(3))
    listener("SUBSCRIBE", "news")
    calls = stack.enter_context(ThreadPoolExecutor(5))
    before = healthy.info()["slave_read_repl_offset"]

    def ask(call):
        """The answer, and who was listed just after it."""
        return calls.submit(lambda: (call(), cluster.in_sync()))

    primary.cut_from(silent, Link.SILENT)
    writer.send("SET key value", "PUBLISH news written")
    wait_until(lambda: healthy.info()["slave_read_repl_offset"] > before, "it was logged")
    outcomes = [
        ask(writer.read),
        ask(listener.read),
        ask(lambda: reader("GET", "key")),
        ask(lambda: primary.call("CacheService/Get", key=b"key").value),
        ask(lambda: primary.call("CacheService/Set", key=b"other").HasField("header")),
    ]
    answers, lists = zip(*(outcome.result() for outcome in outcomes), strict=True)
    assert answers == ("+OK", ["message", "news", "written"], "value", b"value", True)
    assert [silent.address in listed for listed in lists] == [False] * len(lists)
    primary.from_replicas.set(Link.OPEN)


def test_min_replicas_to_write_counts_the_listed_replicas(cluster, stack):
    primary, delayed, frozen = cluster.begin(*SYNCHRONOUS).nodes
    delayed.run("CONFIG", "SET", "replica-apply-delay-ms", 600_000)
    primary.run("CONFIG", "SET", "min-replicas-to-write", 2, "min-replicas-max-lag", 1)

    def is_taken(key):
        return Talk(stack, primary.port)("SET", key, "value") == "+OK"

    wait_until(lambda: is_taken("first"), "it took writes")
    frozen.freeze()
    primary.await_in_sync(primary, delayed)
    assert Talk(stack, primary.port)("SET", "refused", "value").startswith("-NOREPLICAS")
    assert primary.run("EXISTS", "refused") == 0
    frozen.thaw()
    wait_until(lambda: is_taken("last"), "it took writes again")
    assert cluster.in_sync() == {node.address for node in cluster.nodes}
    assert delayed.run("DBSIZE") == 0


def test_a_write_is_not_acknowledged_if_its_replica_leaves_too_few_listed(cluster, stack):
    primary, replica = cluster.begin(*SYNCHRONOUS, size=2, relayed=True).nodes
    primary.run("CONFIG", "SET", "min-replicas-to-write", 1)
    writer = Talk(stack, primary.port)
    wait_until(lambda: writer("SET", "first", "value") == "+OK", "it took writes")
    primary.cut_from(replica, Link.SILENT)
    writer.send("SET alone value")
    primary.await_in_sync(primary)
    assert writer.stays_silent() or not writer.socket.recv(100).startswith(b"+OK")
    primary.from_replicas.set(Link.OPEN)


def test_a_subscriber_never_hears_of_a_write_that_outlasts_the_lease_unconfirmed(cluster, stack):
    cluster.begin(*SYNCHRONOUS, "--notify-keyspace-events", "KEA", lease_s=3, relayed=True)
    primary = cluster.settle()
    writer, listener = Talk(stack, primary.port), Talk(stack, primary.port)
    listener("SUBSCRIBE", "__keyspace@0__:lost")
    primary.to_etcd.set(Link.SILENT)
    primary.from_replicas.set(Link.SILENT)
    writer.send("SET lost value")
    for talk in (writer, listener):
        with pytest.raises((EOFError, ConnectionResetError)):
            talk.read()
    primary.to_etcd.set(Link.OPEN)
    primary.from_replicas.set(Link.OPEN)
