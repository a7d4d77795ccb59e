"""Who wins. The leases are long, so each election is one that the test asked for."""

import pytest

from harness.cluster import refusal_of
from harness.history import History, keys_set_aside
from harness.relay import Link
from harness.talk import Talk
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


def set_priority(node, priority):
    def is_known():
        members = node.status().failover.members
        return any(each.address == node.address and each.priority == priority for each in members)

    node.run("CONFIG", "SET", "replica-priority", priority)
    wait_until(is_known, "etcd had the priority")


def write(cluster, key):
    """Returns once every running node has it."""
    cluster.settle().run("SET", key, "value")
    cluster.settle()


def stop_all(cluster):
    """The primary goes last, or another would be elected."""
    primary = cluster.settle()
    for node in [*cluster.others(primary), primary]:
        node.stop()


def test_priority_breaks_ties_and_the_others_resume(cluster):
    first, second, third = cluster.begin().nodes
    write(cluster, "key")
    for old, best, other in ((first, third, second), (third, second, first)):
        set_priority(best, 1)
        set_priority(other, 2)
        cluster.crash(old)
        assert cluster.settle() is best
        assert best.election().reason.endswith(f"{other.address} but first by replica-priority")
        old.restart()
        assert cluster.settle() is best
        assert (best.info()["sync_full"], best.info()["sync_partial_ok"]) == (0, 2)
    assert [file for node in cluster.nodes for file in node.dir.glob("set-aside-*")] == []


def crash_with_a_last_write(cluster, stack, key):
    """The second node receives it and the third does not, though both stay on the list."""
    old, ahead, behind = cluster.nodes
    before = ahead.info()["slave_read_repl_offset"]
    old.to_etcd.set(Link.SILENT)
    old.cut_from(behind, Link.SILENT)
    Talk(stack, old.port).send(["SET", key, "value"])
    wait_until(lambda: ahead.info()["slave_read_repl_offset"] > before, "it had the record")
    cluster.crash(old)


def test_history_counts_before_priority_whether_it_is_applied_or_not(cluster, stack):
    _, ahead, behind = cluster.begin(relayed=True).nodes
    set_priority(behind, 1)
    write(cluster, "early")
    ahead.run("CONFIG", "SET", "replica-apply-delay-ms", 600_000)
    crash_with_a_last_write(cluster, stack, "late")
    assert cluster.settle() is ahead
    assert ahead.election().reason.endswith("had the most history")
    assert behind.run("GET", "late") == b"value"


def test_priority_0_never_wins_and_sets_aside_what_the_winner_lacks(cluster, stack):
    _, barred, behind = cluster.begin("--election-wait", 0, relayed=True).nodes
    set_priority(barred, 0)
    assert refusal_of(barred.promote).endswith("it has replica-priority 0")
    write(cluster, "write:1")
    crash_with_a_last_write(cluster, stack, "write:2")
    assert cluster.settle() is behind
    assert barred.run("KEYS", "*") == [b"write:1"]
    assert keys_set_aside([barred]) == {"write:2"}

    cluster.crash(behind)
    barred.await_report("obstacle", f"waiting for {behind.address} to return")


def test_a_stopped_primary_stands_down_and_loses_nothing(cluster, stack):
    history = History(stack, cluster.begin().nodes)
    for _ in range(3):
        old = cluster.settle()
        history.await_write(old)
        assert old.stop() == 0
        new = cluster.settle()
        assert new.cause() == "RESIGNED"
        assert f"{old.address} stood down as it was stopped" in new.election().reason
        old.restart()
    assert cluster.settle() is new
    history.stop()
    assert history.lost(new) == []
    assert history.breaches(new) == []


def test_a_restarted_cluster_waits_for_an_absent_member(cluster):
    best, second, third = cluster.begin("--election-wait", 600).nodes
    write(cluster, "shared")
    second.stop()
    third.stop()
    write(cluster, "only on the primary")
    best.stop()
    second.restart()
    third.restart()
    for node in (second, third):
        node.await_report("obstacle", f"waiting for {best.address} to return")
        assert node.run("GET", "shared") == b"value"
    assert "the cluster has no primary: waiting for" in refusal_of(second.promote)
    best.restart()
    assert cluster.settle() is best
    assert (best.cause(), best.info()["sync_full"]) == ("RESTART", 0)
    assert third.run("GET", "only on the primary") == b"value"

    cluster.crash(*cluster.nodes)
    second.restart().await_report("obstacle", "to return, for up to election-wait")
    second.run("CONFIG", "SET", "election-wait", 1)
    assert cluster.settle() is second
    assert "nodes came back without" in second.election().reason


def test_an_empty_node_wins_only_by_force(cluster, stack):
    empty, holder = cluster.begin("--election-wait", 0, size=2).nodes
    write(cluster, "write:1")
    stop_all(cluster)
    empty.wipe()
    empty.restart().await_report("obstacle", f"may not win over the data of {holder.address}")
    holder.restart()
    assert cluster.settle() is holder
    assert empty.run("GET", "write:1") == b"value"

    stop_all(cluster)
    empty.wipe()
    empty.restart().await_report("obstacle", "lapse promote --force overrides this")
    empty.promote(force=True)
    assert empty.cause() == "FORCED"
    empty.run("SET", "new", "value")
    holder.restart()
    wait_until(lambda: "refusing to be wiped" in holder.output(), "it refused")
    assert holder.run("KEYS", "*") == [b"write:1"]
    talk = Talk(stack, holder.port)
    assert talk("REPLICAOF", "NO", "ONE").endswith(f"REPLICAOF grpc://{empty.address}")
    assert talk("REPLICAOF", "127.0.0.1", empty.port) == "+OK"
    assert cluster.settle() is empty
    assert holder.run("KEYS", "*") == [b"new"]
    assert keys_set_aside([holder]) == {"write:1"}


def test_a_planned_switch_loses_nothing(cluster, stack):
    history = History(stack, cluster.begin().nodes)
    for new in [*cluster.nodes, *reversed(cluster.nodes), *cluster.nodes]:
        new.promote()
        assert new.run("SET", "at once", "value")
        history.await_write(new, confirmed=True)
        assert cluster.settle() is new
    history.stop()
    assert new.cause() == "PLANNED"
    assert history.lost(new) == []
    assert history.breaches(new) == []
    assert len({write.epoch for write in history.writes}) == 7
    assert sum(node.info()["sync_full"] for node in cluster.nodes) <= 2


def test_the_primary_goes_on_if_its_successor_does_not_catch_up(cluster):
    primary, slow = cluster.begin(size=2).nodes
    slow.run("CONFIG", "SET", "replica-apply-delay-ms", 600_000)
    primary.run("SET", "key", "value")
    assert refusal_of(lambda: slow.promote(wait_s=1)) == (
        f"ABORTED: it is not the primary after 1s: it has not caught up with {primary.address}"
    )
    assert primary.run("SET", "key", "again")
    assert primary.election().epoch_number == 1


def test_a_node_without_etcd_is_not_promoted_through_it(primary):
    refusal = refusal_of(lambda: primary.call("AdminService/Promote"))
    assert refusal == "FAILED_PRECONDITION: it has no etcd-endpoints"
