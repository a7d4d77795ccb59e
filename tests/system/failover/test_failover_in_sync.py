"""Only a node that is in sync wins, so an election throws no data away."""

import shutil
import time
from contextlib import suppress

import pytest

from harness.cluster import DEFAULT_LEASE_S
from harness.history import History
from harness.relay import Link
from harness.talk import Talk
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only

KEYS = 5000
# It outlasts a lease, a promise, and the election-wait of the tests that shorten it.
LONG_ABSENCE_S = DEFAULT_LEASE_S + 1.5


def fill(node):
    with node.redis().pipeline(transaction=False) as pipeline:
        for number in range(KEYS):
            pipeline.set(f"key:{number}", "value")
        pipeline.execute()


def expect_everywhere(cluster, count):
    cluster.settle(cluster.nodes)
    assert [node.run("DBSIZE") for node in cluster.nodes] == [count] * len(cluster.nodes)


def expect_no_election(*nodes):
    before = [node.election().epoch_number for node in nodes]
    time.sleep(LONG_ABSENCE_S)
    assert [node.election().epoch_number for node in nodes] == before
    assert not any(node.leads() for node in nodes)


@pytest.mark.parametrize("absence", ["brief", "long", "killed"])
def test_replicas_that_lost_their_link_do_not_replace_a_primary_that_restarts(cluster, absence):
    old, *replicas = cluster.begin(lease_s=DEFAULT_LEASE_S, relayed=True).nodes
    old.from_replicas.set(Link.REFUSING)
    fill(old)
    if absence == "killed":
        old.await_in_sync(old)
        old.kill()
    else:
        assert old.stop() == 0
    if absence != "brief":
        for replica in replicas:
            assert old.address in replica.await_waiting_for(old)
        expect_no_election(*replicas)
    old.restart()
    old.from_replicas.set(Link.OPEN)
    expect_everywhere(cluster, KEYS)


def test_a_node_that_missed_an_epoch_waits_past_election_wait(cluster):
    first, second, stale = cluster.begin("--election-wait", 1).nodes
    first.run("SET", "deleted", "value")
    cluster.settle()
    stale.stop()
    second.promote()
    cluster.settle()
    second.run("DEL", "deleted")
    fill(second)
    assert second.run("WAIT", 1, 0) == 1
    cluster.crash(first, second)

    obstacle = stale.restart().await_waiting_for(first, second)
    assert "lapse promote --force" in obstacle
    expect_no_election(stale)
    first.restart()
    second.restart()
    expect_everywhere(cluster, KEYS)
    assert stale.run("EXISTS", "deleted") == 0


def test_a_winner_may_take_longer_than_election_wait_to_apply_its_log(cluster):
    old, frozen = cluster.add(), cluster.add()
    slow = cluster.add("--election-wait", 1, lease_s=DEFAULT_LEASE_S)
    cluster.begin()
    old.run("RPUSH", "list", *range(200_000))
    cluster.settle()
    frozen.freeze()
    slow.call("AdminService/PauseReplica")
    # Each searches the whole list, so the replica needs about as long to apply them.
    client, until = old.redis(), time.monotonic() + 2 * DEFAULT_LEASE_S
    while time.monotonic() < until:
        client.pipeline().rpush("list", "needle").lrem("list", 1, "needle").execute()
    old.run("SET", "last", "value")
    slow.await_receipt(old)
    old.await_in_sync(old, slow)
    cluster.crash(old)
    frozen.thaw()
    assert cluster.settle() is slow
    assert slow.election().epoch_number == 2
    assert [node.run("GET", "last") for node in (slow, frozen)] == [b"value"] * 2


@pytest.mark.parametrize("max_loss_ms", [1000, 0])
def test_a_frozen_replica_leaves_the_list_and_comes_back(cluster, stack, max_loss_ms):
    primary, healthy, frozen = cluster.begin("--failover-max-loss-ms", max_loss_ms).nodes
    history = History(stack, cluster.nodes, max_loss_ms=max_loss_ms, confirming=False)
    frozen.freeze()
    healthy.await_in_sync(primary, healthy)
    history.await_write(primary)
    frozen.thaw()
    healthy.await_in_sync(*cluster.nodes)

    cluster.crash(primary, healthy)
    history.await_write(frozen)
    primary.restart()
    healthy.restart()
    history.stop()
    assert history.breaches(cluster.settle()) == []


@pytest.mark.parametrize("max_loss_ms", [1000, 0])
def test_delayed_and_paused_replicas_stay_in_sync(cluster, max_loss_ms):
    old, delayed, paused = cluster.begin("--failover-max-loss-ms", max_loss_ms).nodes
    delayed.run("CONFIG", "SET", "replica-apply-delay-ms", 600_000)
    paused.call("AdminService/PauseReplica")
    until = time.monotonic() + 2  # Twice the time for which a replica may be behind.
    while time.monotonic() < until:
        count = old.run("INCR", "count")
        time.sleep(0.01)
    for replica in (delayed, paused):
        replica.await_receipt(old)
        assert replica.run("GET", "count") is None
    old.await_in_sync(*cluster.nodes)

    cluster.crash(old)
    new = wait_until(lambda: next((n for n in (delayed, paused) if n.leads()), None), "one had won")
    assert new.run("GET", "count") == b"%d" % count


def copy_files(node, target):
    """As an operator would, while the node is stopped."""
    node.stop()
    shutil.copytree(node.dir, target)
    node.restart()


def restore(node, source):
    node.wipe()
    shutil.copytree(source, node.dir, dirs_exist_ok=True)


@pytest.mark.parametrize("files", ["lost", "restored"])
def test_a_listed_node_without_its_own_files_does_not_win(cluster, tmp_path, files):
    primary, replica = cluster.begin("--election-wait", 1, size=2).nodes
    primary.run("SET", "early", "value")
    cluster.settle()
    copy_files(replica, tmp_path / "copy")
    cluster.settle()
    fill(primary)
    cluster.settle()
    cluster.crash(primary, replica)
    if files == "lost":
        replica.wipe()
    else:
        restore(replica, tmp_path / "copy")

    obstacle = replica.restart().await_waiting_for(primary)
    assert primary.address in obstacle
    assert "lapse promote --force" in obstacle
    expect_no_election(replica)
    primary.restart()
    expect_everywhere(cluster, KEYS + 1)


def test_a_listed_node_that_was_only_killed_wins(cluster):
    primary, replica = cluster.begin("--election-wait", 1, size=2).nodes
    fill(primary)
    cluster.settle()
    cluster.crash(primary, replica)
    replica.restart()
    assert cluster.settle() is replica
    assert replica.run("DBSIZE") == KEYS


def test_the_longest_log_wins_once_no_listed_node_has_its_own_files(cluster, tmp_path):
    primary, replica = cluster.begin(size=2).nodes
    fill(primary)
    cluster.settle()
    copy_files(replica, tmp_path / "copy")
    cluster.settle()
    cluster.crash(primary, replica)
    primary.wipe()
    restore(replica, tmp_path / "copy")
    primary.restart()
    replica.restart()
    assert cluster.settle() is replica
    assert replica.cause() == "LONGEST_LOG"
    expect_everywhere(cluster, KEYS)


def test_no_write_is_acknowledged_while_a_silent_replica_cannot_be_taken_off(cluster, stack):
    primary, healthy, silent = cluster.begin(relayed=True).nodes
    early, late = (Talk(stack, primary.port) for _ in range(2))
    primary.to_etcd.set(Link.SILENT)
    primary.cut_from(silent, Link.SILENT)
    early.send("SET early value")
    wait_until(lambda: healthy.run("EXISTS", "early"), "it was logged")
    time.sleep(1)  # The bound.
    with suppress(ConnectionError):
        late.send("SET late value")
        # The reply waits until the replica's promise runs out, and the lease with it.
        assert b"+OK" not in late.rest()
    primary.to_etcd.set(Link.OPEN)
    primary.await_in_sync(primary, healthy)
    assert cluster.settle([primary, healthy]).run("SET", "late", "again")


def test_a_replica_is_listed_while_a_script_that_has_published_runs(cluster, stack):
    primary, replica = cluster.begin("--lua-time-limit", 0, size=2).nodes
    script = "redis.call('PUBLISH', 'news', 'begun') redis.log(3, 'spinning') while true do end"
    Talk(stack, primary.port).send(["EVAL", script, 0])
    stack.callback(primary.kill)
    wait_until(lambda: "spinning" in primary.output(), "the script had begun")
    replica.freeze()
    wait_until(lambda: cluster.in_sync() == {primary.address}, "it was taken off")
    replica.thaw()
    wait_until(lambda: replica.address in cluster.in_sync(), "it was listed again")


def test_a_replica_with_too_little_memory_leaves_the_set_and_cannot_win(cluster):
    old = cluster.add()
    small = cluster.add("--machine-memory", "16mb")
    cluster.begin(size=2)
    for number in range(60):
        old.run("SET", number, "v" * 100_000)
    old.await_in_sync(old)
    assert "too little memory" in small.status().upstream.error

    cluster.crash(old)
    small.await_waiting_for(old)
    old.restart()
    wait_until(old.leads)
    assert old.run("DBSIZE") == 60


def test_a_cluster_that_restarts_with_less_memory_agrees_on_what_it_dropped(cluster):
    nodes = cluster.begin("--maxmemory-policy", "allkeys-lru", size=2).nodes
    for number in range(60):
        nodes[0].run("SET", number, "v" * 100_000)
    cluster.settle()
    cluster.crash(*nodes)
    for node in nodes:
        node.start(*node.flags, "--machine-memory", "16mb")
    primary = cluster.settle()
    wait_until(lambda: primary.info()["used_memory"] <= primary.info()["maxmemory"])
    cluster.settle()
    first, second = (set(node.run("KEYS", "*")) for node in nodes)
    assert first == second
    assert 10 < len(first) < 60
