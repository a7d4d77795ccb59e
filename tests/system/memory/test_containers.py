"""Nodes in real containers that have little memory."""

import pytest
import redis

from harness import web
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only

MIB = 2**20


def write(node, mib, size=100_000, prefix="key"):
    """Returns how many of the writes were refused for want of memory."""
    client, refused = node.redis(), 0
    for number in range(mib * MIB // size):
        try:
            client.set(f"{prefix}:{number}", b"%08d" % number * (size // 8))
        except redis.OutOfMemoryError:
            refused += 1
    return refused


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
def test_a_container_that_fills_is_not_killed(new_contained_node, policy):
    node = new_contained_node(memory_mib=192, cpus=1).start("--maxmemory-policy", policy)
    info = node.info()
    assert info["io_threads"] == 1
    assert info["maxmemory"] == (192 - 48) * MIB // 5 * 3
    assert "may use 192 MiB, so maxmemory is 86 MiB" in node.output()

    assert (write(node, 500) > 0) == (policy == "noeviction")
    assert node.peak_resident_bytes() < 176 * MIB
    keys = node.run("DBSIZE")
    assert node.restart().run("DBSIZE") >= keys * 0.99
    assert not node.was_oom_killed()


def expect_whole_values(node, size=100_000):
    client = node.redis()
    for key in client.scan_iter(count=1000):
        assert client.get(key) == b"%08d" % int(key.split(b":")[1]) * (size // 8)


def test_files_from_a_larger_container_load_within_the_limit(new_contained_node):
    node = new_contained_node(memory_mib=1024).start()
    client = node.redis()
    for number in range(500):
        client.set(f"key:{number}", "old")
    assert write(node, 300) == 0
    assert node.stop() == 0
    node.memory_mib = 192

    assert "Give it about 3" in node.refusal()
    assert not node.was_oom_killed()

    node.start("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
    assert node.peak_resident_bytes() < 176 * MIB
    assert node.run("DBSIZE") > 800
    expect_whole_values(node)
    keys = set(node.run("KEYS", "*"))

    assert node.stop() == 0
    node.memory_mib = 1024
    assert set(node.start().run("KEYS", "*")) == keys


def test_a_replica_that_cannot_hold_the_data_says_so_and_recovers(
    primary, new_contained_node, lapse
):
    replica = new_contained_node(memory_mib=128).follow(primary)
    write(primary, 160)

    wait_until(lambda: "needs about" in str(replica.info().get("master_link_error")))
    assert "too little memory" in replica.output()
    ready = web.get(replica.http_port, "/readyz")
    assert (ready.status, "too little memory" in ready.text) == (503, True)
    assert b"too little memory" in lapse.run("status", LAPSE_URL=replica.url).out
    assert primary.info()["sync_full"] == 1
    assert not replica.was_oom_killed()
    assert replica.run("DBSIZE") > 600
    expect_whole_values(replica)

    primary.run("FLUSHALL")
    write(primary, 10)
    replica.catch_up(primary)
    assert replica.run("DBSIZE") == primary.run("DBSIZE")
    assert web.get(replica.http_port, "/readyz").status == 200
