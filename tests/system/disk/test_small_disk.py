"""Nodes on a real disk that they, or another program, can fill."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from harness.cluster import Cluster
from harness.disk import disk_obstacle, fill, small_disk
from harness.etcd import Etcd
from harness.waiting import wait_until

pytestmark = pytest.mark.skipif(disk_obstacle() is not None, reason=str(disk_obstacle()))

VALUE_BYTES = 100_000


@pytest.fixture
def on_disk(stack, new_node):
    def make(mib):
        node = new_node()
        small_disk(stack, node.dir, mib)
        return node

    return make


def overwrite(node, keys, rounds, writers=4):
    """Every write must succeed."""

    def write(first):
        with node.redis() as client:
            for number in range(rounds):
                pipeline = client.pipeline(transaction=first == 0 and keys <= 100)
                for key in range(first, keys, writers):
                    pipeline.set(key, bytes([number]) * VALUE_BYTES)
                assert all(pipeline.execute())

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, range(writers)))


def takes_writes(node):
    with contextlib.suppress(redis.RedisError):
        return node.run("SET", "after", bytes(VALUE_BYTES))


def assert_equal(primary, replica):
    replica.catch_up(primary)
    assert replica.run("DBSIZE") == primary.run("DBSIZE")
    assert replica.run("MGET", *range(50)) == primary.run("MGET", *range(50))


@pytest.mark.release_only
def test_overwriting_at_full_speed_never_fills_the_disk(on_disk):
    node = on_disk(300).start()
    overwrite(node, keys=480, rounds=15)
    assert "No space left" not in node.output()
    assert node.restart(signal.SIGKILL).run("GET", 479) == bytes([14]) * VALUE_BYTES


def test_a_pair_on_disks_of_four_times_the_data_bears_syncs_and_restarts(on_disk):
    primary = on_disk(40).start()
    overwrite(primary, keys=100, rounds=1)
    replica = on_disk(40).start("--replicaof", "127.0.0.1", primary.port)
    for node in (replica, primary):
        overwrite(primary, keys=100, rounds=5)
        assert "No space left" not in primary.output() + replica.output()
        node.restart(signal.SIGKILL)
    replica.freeze()
    overwrite(primary, keys=100, rounds=5)
    replica.thaw()
    assert_equal(primary, replica)
    assert "No space left" not in primary.output() + replica.output()


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("way_out", ["flushall", "deletions", "room"])
def test_a_disk_that_another_program_filled_has_a_way_out(on_disk, way_out, restarts):
    node = on_disk(40).start()
    overwrite(node, keys=50, rounds=1)
    filler = fill(node.dir)
    wait_until(lambda: node.info()["aof_disk_full"], "it noticed")
    if restarts:
        node.kill()
        fill(node.dir)
        node.restart()
        wait_until(lambda: node.info()["aof_disk_full"], "it noticed again")
    assert not takes_writes(node)
    assert node.run("DBSIZE") == 50

    if way_out == "flushall":
        node.run("FLUSHALL")
    elif way_out == "deletions":
        assert all(node.run("DEL", key) for key in range(50))
    else:
        filler.unlink()
        wait_until(lambda: not node.info()["aof_disk_full"], "it found the room")
    assert takes_writes(node)
    assert node.restart(signal.SIGKILL).run("DBSIZE") == (51 if way_out == "room" else 1)


def test_nodes_that_keep_nothing_replicate_on_full_disks(on_disk):
    primary, replica = on_disk(4), on_disk(4)
    fill(primary.dir)
    fill(replica.dir)
    flags = ("--appendonly", "no", "--maxmemory", "64mb")
    replica.follow(primary.start(*flags), *flags)
    overwrite(primary, keys=100, rounds=5)
    assert_equal(primary, replica)
    replica.stop()
    overwrite(primary, keys=100, rounds=2)
    assert primary.info()["mem_replication_backlog"] < 8 << 20
    assert_equal(primary, replica.restart())


def test_a_full_primary_hands_over_and_full_nodes_still_elect_one(stack, tmp_path):
    disks = [tmp_path / "first", tmp_path / "second"]
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd").start())
    for disk in disks:
        disk.mkdir()
        small_disk(stack, disk, 40)
        cluster.add("--dir", disk)
    old, new = cluster.begin(size=2).nodes
    overwrite(old, keys=50, rounds=1)
    new.catch_up(old)
    old.await_in_sync(old, new)
    fill(disks[0])
    wait_until(new.leads, "the other node led")
    assert new.run("DBSIZE") == 50

    fill(disks[1])
    wait_until(lambda: new.info()["aof_disk_full"], "it noticed")
    new.restart()
    leader = cluster.settle()
    leader.run("FLUSHALL")
    wait_until(lambda: any(takes_writes(node) for node in cluster.nodes), "one took writes")
