"""Faults under clients that record their writes. A short lease may lapse at any moment here."""

from contextlib import suppress

import pytest
import redis

from harness.history import History, keys_set_aside
from harness.relay import Link
from harness.talk import Talk
from harness.waiting import wait_until


def check(cluster, history):
    """Every node ends with the same keys, and no promise was broken."""
    history.await_write(confirmed=True)
    history.stop()
    primary = cluster.settle()
    assert history.breaches(primary) == []
    keys = set(primary.run("KEYS", "*"))
    for node in cluster.nodes:
        assert set(node.run("KEYS", "*")) == keys


def try_to_write(stack, node):
    """The reply, or None if the node hangs up."""
    try:
        return Talk(stack, node.port)("SET", "probe", "value")
    except EOFError:
        return None


def test_a_cluster_heals_after_each_kind_of_fault(cluster, stack):
    for _ in range(3):
        cluster.add(lease_s=3, relayed=True)
    history = History(stack, cluster.nodes)

    def healthy_primary():
        primary = cluster.settle()
        history.await_write(confirmed=True)
        return primary

    old = healthy_primary()
    assert old.status().failover.elections[0].reason.startswith("etcd knew of no earlier primary")
    old.kill()
    history.await_write(*cluster.others(old), confirmed=True)
    old.restart()

    old = healthy_primary()
    sleeper = Talk(stack, old.port)
    old.freeze()
    history.await_write(*cluster.others(old))
    sleeper.send("SET late value")
    old.thaw()
    with suppress(EOFError, ConnectionResetError):  # It may hang up first.
        assert sleeper.read().startswith("-READONLY")

    old = healthy_primary()
    old.from_replicas.set(Link.SILENT)
    old.to_etcd.set(Link.SILENT)
    history.await_write(*cluster.others(old))
    assert try_to_write(stack, old).startswith("-READONLY")
    old.from_replicas.set(Link.OPEN)
    old.to_etcd.set(Link.OPEN)

    old = healthy_primary()
    assert old.stop() == 0
    history.await_write(*cluster.others(old), confirmed=True)
    old.restart()

    healthy_primary()
    for node in cluster.nodes:
        node.kill()
    for node in cluster.nodes:
        node.restart()

    healthy_primary()
    check(cluster, history)
    assert len({write.epoch for write in history.writes}) >= 6


@pytest.mark.release_only
@pytest.mark.parametrize("link", [Link.SILENT, Link.REFUSING])
def test_a_primary_that_is_cut_from_etcd_alone_stops_and_is_replaced(cluster, stack, link):
    old = cluster.add(lease_s=2, relayed=True)
    history = History(stack, cluster.begin().nodes)
    history.await_write(confirmed=True)
    old.to_etcd.set(link)
    history.await_write(*cluster.others(old))
    assert try_to_write(stack, old).startswith("-READONLY")
    old.await_report("etcd_error", "etcd at http://127.0.0.1:")
    new = cluster.settle(cluster.others(old))

    def names_its_successor():
        with suppress(redis.ConnectionError):
            named = old.run("SENTINEL", "GET-MASTER-ADDR-BY-NAME", cluster.name)
            return named == [b"127.0.0.1", b"%d" % new.port]

    wait_until(names_its_successor, "it named its successor")
    assert new.cause() == "LEASE_LAPSED"
    assert f"the lease of {old.address} lapsed" in new.election().reason

    old.to_etcd.set(Link.OPEN)
    assert cluster.settle() is new
    check(cluster, history)


@pytest.mark.release_only
def test_a_primary_without_replicas_goes_on_and_its_last_writes_are_set_aside(cluster, stack):
    old = cluster.add(relayed=True)
    history = History(stack, cluster.begin().nodes)
    epoch = history.await_write(confirmed=True).epoch
    old.from_replicas.set(Link.REFUSING)
    for replica in cluster.others(old):
        wait_until(lambda r=replica: r.info()["master_link_status"] == "down", "it was cut off")
    alone = history.await_write(old)
    assert alone.epoch == epoch

    cluster.crash(old)
    old.from_replicas.set(Link.OPEN)
    new = cluster.settle()
    old.restart()
    assert cluster.settle() is new
    check(cluster, history)
    lost = {write.key for write in history.lost(new)}
    assert alone.key in lost
    assert lost <= keys_set_aside([old])
    assert keys_set_aside(cluster.others(old)) == set()
    assert all(new.run("EXISTS", key) == 0 for key in keys_set_aside([old]))
    (file,) = old.dir.glob("set-aside-*")
    assert f"lapsed --dump-log {file}" in old.output()
    assert new.info()["sync_full"] == 1


@pytest.mark.release_only
def test_a_restart_of_etcd_within_the_lease_changes_nothing(lone_cluster, stack):
    cluster = lone_cluster.begin()
    primary = cluster.nodes[0]
    history = History(stack, cluster.nodes)
    epoch = history.await_write().epoch
    cluster.etcd.kill()
    primary.await_report("etcd_error", "refuses the connection")
    history.await_write(primary, confirmed=True)
    cluster.etcd.start()
    for node in cluster.nodes:
        wait_until(lambda n=node: not n.status().failover.etcd_error, "etcd was back")
    assert history.await_write(primary).epoch == epoch
    assert "errorstat_READONLY" not in primary.run("INFO", "errorstats")

    cluster.nodes[1].promote()
    history.await_write(cluster.nodes[1])
    check(cluster, history)
    assert history.lost(cluster.nodes[1]) == []
