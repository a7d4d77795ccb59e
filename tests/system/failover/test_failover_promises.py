"""Replicas promise not to stand, so one writer needs no help from etcd."""

import time

import pytest

from harness.cluster import DEFAULT_LEASE_S
from harness.etcd import revive
from harness.history import History
from harness.relay import Link
from harness.talk import Talk
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


def outlast_the_lease(history, primary):
    wait_until(lambda: primary.status().failover.leads_by_promises, "it led by promises")
    time.sleep(DEFAULT_LEASE_S)
    return history.await_write(primary)


def check(cluster, history):
    history.await_write()
    history.stop()
    primary = cluster.settle()
    assert history.breaches(primary) == []
    return primary


@pytest.mark.parametrize("max_loss_ms", [1000, 0])
def test_writes_go_on_through_an_outage_of_etcd_alone(full_cluster, stack, max_loss_ms):
    cluster = full_cluster.begin("--failover-max-loss-ms", max_loss_ms, lease_s=DEFAULT_LEASE_S)
    primary = cluster.settle()
    history = History(stack, cluster.nodes, max_loss_ms=max_loss_ms)
    # It would be closed if the node lost its lease for a moment.
    witness = Talk(stack, primary.port)
    epoch = history.await_write(primary).epoch
    for member in cluster.etcd_members:
        member.kill()
    assert outlast_the_lease(history, primary).epoch == epoch
    history.await_write(primary, confirmed=True)
    assert witness("SET", "key", "value") == "+OK"
    assert {write.node for write in history.writes} == {primary.address}

    revive(cluster.etcd_members)
    wait_until(lambda: not primary.status().failover.leads_by_promises, "etcd was back")
    assert history.lost(check(cluster, history)) == []


def test_without_etcd_writes_stop_when_a_member_stops_promising(lone_cluster, stack):
    cluster = lone_cluster.begin(lease_s=DEFAULT_LEASE_S)
    primary, replica, latecomer = cluster.nodes
    history = History(stack, cluster.nodes)
    last = history.await_write(confirmed=True)
    cluster.etcd.kill()
    latecomer.restart()
    assert latecomer.info()["master_link_status"] == "down"
    wait_until(lambda: not primary.leads(), "its lease ran out")
    assert Talk(stack, primary.port)("SET", "key", "value").startswith("-READONLY")
    assert Talk(stack, primary.port)("GET", last.key).startswith("-MASTERDOWN")
    for node in (replica, latecomer):
        reader = Talk(stack, node.port)
        assert reader("GET", last.key) == "value"
        reader("LAPSE.STALENESS", 1)
        wait_until(lambda r=reader: r("GET", last.key).startswith("-STALE"), "it was stale")

    cluster.etcd.start()
    assert history.lost(check(cluster, history)) == []


@pytest.mark.parametrize("link", [Link.OPEN, Link.SILENT])
def test_replicas_that_reach_etcd_again_replace_a_primary_that_does_not(cluster, stack, link):
    cluster.begin("--election-wait", 600, lease_s=DEFAULT_LEASE_S, relayed=True)
    old, *replicas = cluster.nodes
    history = History(stack, cluster.nodes, confirming=False)
    for node in cluster.nodes:
        node.to_etcd.set(Link.SILENT)
    outlast_the_lease(history, old)
    old.from_replicas.set(link)
    for replica in replicas:
        replica.to_etcd.set(Link.OPEN)
    history.await_write(*replicas)
    old.from_replicas.set(Link.OPEN)
    old.to_etcd.set(Link.OPEN)
    assert check(cluster, history) in replicas


@pytest.mark.parametrize("link", [Link.OPEN, Link.SILENT])
def test_a_lease_that_etcd_revokes_early_makes_no_second_writer(cluster, stack, link):
    old = cluster.begin(lease_s=DEFAULT_LEASE_S, relayed=True).nodes[0]
    history = History(stack, cluster.nodes, confirming=False)
    history.await_write(old)
    old.to_etcd.set(Link.SILENT)  # So it does not hear of that.
    old.from_replicas.set(link)
    cluster.revoke_lease(old)
    history.await_write(*cluster.others(old))
    wait_until(lambda: not old.leads(), "its lease ran out")
    old.from_replicas.set(Link.OPEN)
    old.to_etcd.set(Link.OPEN)
    check(cluster, history)
