"""Many keys expire or are evicted at once, and those who listen are slower than the node."""

import pytest

from harness import raw, rpc
from harness.waiting import wait_until

# With long keys, few of them are several times what a subscriber may leave unread.
FEW, LONG = 20_000, 2000
SMALL_LIMIT = ("--client-output-buffer-limit", "pubsub 4mb 0 0")
CHANNELS = {"expired": b"__keyevent@0__:expired", "evicted": b"__keyevent@0__:evicted"}
WRITE = """
local padding = string.rep('.', ARGV[3])
for i = ARGV[1], ARGV[2] do redis.call('SET', padding .. i, 'v', unpack(ARGV, 4)) end
"""


def fill(primary, kind, keys, key_bytes):
    """Returns a function that sets off their removal."""
    client = primary.redis()
    client.config_set("active-expire-mode", "off")
    deadline = ["PX", 50] if kind == "expired" else []
    for first in range(0, keys, 5000):
        client.eval(WRITE, 0, first, first + 4999, key_bytes, *deadline)
    if kind == "evicted":
        return lambda: client.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    client.set("last", 1, px=50)
    wait_until(lambda: not client.exists("last"), "all were due")
    return lambda: client.config_set("active-expire-mode", "exact")


def subscribe(stack, node, kind):
    node.run("CONFIG", "SET", "notify-keyspace-events", "Exe")
    connection = stack.enter_context(raw.connect(node.port))
    connection.sendall(raw.encode(b"SUBSCRIBE", CHANNELS[kind]))
    assert connection.recv(1000).endswith(b":1\r\n")
    return connection


def hear(connection, events, between_reads=lambda: None):
    """How many of that many come before the node closes the connection."""
    heard = 0
    while heard < events and (piece := connection.recv(64 << 10)):
        heard += piece.count(b"*")
        between_reads()
    return heard


@pytest.mark.parametrize("kind", CHANNELS)
@pytest.mark.parametrize("role", ["primary", "replica"])
def test_a_subscriber_that_keeps_reading_hears_all(stack, new_node, role, kind):
    primary = new_node().start(*SMALL_LIMIT)
    remove = fill(primary, kind, FEW, LONG)
    node = primary if role == "primary" else new_node().follow(primary, *SMALL_LIMIT)
    connection = subscribe(stack, node, kind)
    remove()
    assert hear(connection, FEW, primary.info) == FEW


@pytest.mark.release_only
@pytest.mark.parametrize("role", ["primary", "replica"])
def test_with_defaults_a_subscriber_hears_of_a_million_due_keys(stack, new_node, primary, role):
    keys = 1_000_000
    remove = fill(primary, "expired", keys, 10)
    node = primary if role == "primary" else new_node().follow(primary)
    connection = subscribe(stack, node, "expired")
    remove()
    assert hear(connection, keys) == keys


def test_a_subscriber_that_has_stalled_is_closed_and_the_keys_go(stack, new_node):
    primary = new_node().start(*SMALL_LIMIT)
    remove = fill(primary, "expired", FEW, LONG)
    nodes = [primary, new_node().follow(primary, *SMALL_LIMIT)]
    connections = [subscribe(stack, node, "expired") for node in nodes]
    remove()
    wait_until(lambda: [node.run("DBSIZE") for node in nodes] == [0, 0], "the keys were removed")
    assert all(hear(connection, FEW) < FEW for connection in connections)


@pytest.mark.parametrize("kind", CHANNELS)
def test_a_watch_hears_of_more_removals_than_the_backlog_holds(new_node, kind):
    primary = new_node().start("--appendonly", "no", "--repl-backlog-size", "4mb")
    remove = fill(primary, kind, FEW, LONG)
    with rpc.open_channel(primary.address) as channel:
        watch = rpc.call(channel, "WatchService/Watch")
        next(watch)
        remove()
        keys = set()
        while len(keys) < FEW:
            keys.update(event.key[LONG:] for event in next(watch).events)
            primary.info()
