"""Nodes in real containers that have little memory."""

import pytest
import redis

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
