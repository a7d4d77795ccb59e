"""Resident memory stays near maxmemory, whatever the data."""

import random
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.release_only

MIB = 2**20
LIMIT = 64 * MIB


def peak_bytes(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024


def start(node, policy, limit=LIMIT, *flags):
    """Returns the most that may be resident."""
    node.start("--maxmemory", limit, "--maxmemory-policy", policy, *flags)
    return peak_bytes(node) + 1.3 * limit


def check(node, most):
    assert peak_bytes(node) <= most


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-random"])
def test_with_strings_whose_size_shifts(node, policy):
    most = start(node, policy)
    # Connections go to different threads. Most sizes are just past one of the allocator's.
    pipelines = [node.redis().pipeline(transaction=False) for _ in range(2)]
    for size in 3000, 8300, 16400, 12300, 33000, 20500, 66000, 9000, 263_000, 1_050_000, 17000:
        value = b"x" * size
        for number in range(3 * LIMIT // 2 // size):
            pipeline = pipelines[number * size // (8 * MIB) % 2]
            if len(pipeline.set(f"{size}:{number}", value)) * size > 200_000:
                pipeline.execute()
    check(node, most)


# Each gives members to many keys in turn, so that those of one key lie far apart.
GROW = """
local size, first, keys = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local filler = string.rep('x', size)
for key = first, first + keys - 1 do
  local name = size .. ':' .. key
  local words = {}
  for member = ARGV[5], ARGV[5] + 3 do
    if ARGV[1] ~= 'RPUSH' then words[#words + 1] = member end
    words[#words + 1] = member .. filler
  end
  redis.call(ARGV[1], name, unpack(words))
end
"""


@pytest.mark.parametrize("command", ["HSET", "ZADD", "RPUSH"])
def test_with_large_collections_whose_members_shift_in_size(node, command):
    most = start(node, "allkeys-random")
    client, members, keys = node.redis(), 200, 100
    for size in 300, 900, 500, 2500:
        for first in range(0, LIMIT // (size * members), keys):
            for member in range(0, members, 4):
                client.eval(GROW, 0, command, size, first, keys, member)
    check(node, most)


@pytest.mark.parametrize("databases", [1024, 4096])
def test_with_many_databases(node, databases):
    most = start(node, "allkeys-lru", 30 * MIB, "--databases", databases)
    pipeline = node.redis().pipeline(transaction=False)
    for database in range(databases):
        pipeline.select(database)
        pipeline.mset({f"key:{random.random()}": "value" for _ in range(50)}).execute()
    if databases == 1024:
        assert node.info()["evicted_keys"] == 0
    check(node, most)
