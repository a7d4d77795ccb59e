"""A script that takes long finishes or is undone, and the node answers meanwhile."""

import itertools
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc  # type: ignore[import-untyped, unused-ignore]
import pytest

from harness import rpc, web
from harness.talk import Talk
from harness.waiting import wait_until

HALF = "redis.call('decrby', 'from', 100) redis.log(3, 'halfway') "
REST = " return redis.call('incrby', 'to', 100)"
RUNAWAY = HALF + "while true do end" + REST
SWEEP = """
local cursor, count = '0', 0
repeat
  local page = redis.call('scan', cursor, 'count', 1000)
  for _, key in ipairs(page[2]) do count = count + redis.call('del', key) end
  cursor = page[1]
until cursor == '0'
return count
"""


def begin(stack, node, script=RUNAWAY):
    """Returns the script's connection, once it has made its first write."""
    node.run("MSET", "from", 100, "to", 0)
    talk = Talk(stack, node.port)
    talk.send(["EVAL", script, 0])
    wait_until(lambda: "halfway" in node.output(), "the script had written")
    return talk


def balances(node):
    return [int(value) for value in node.run("MGET", "from", "to")]


def command(channel, *words):
    return rpc.call(channel, "CacheService/Command", arguments=[str(w).encode() for w in words])


def assert_busy(stack, node):
    for talk in [Talk(stack, node.port) for _ in range(4)]:  # They reach every thread.
        assert talk("GET", "from").startswith("-BUSY")
        assert talk("SET", "other", 1).startswith("-BUSY")
        assert "role:master" in talk("INFO")
    with rpc.open_channel(node.address) as channel:
        for _ in range(4):
            with pytest.raises(grpc.RpcError, match="BUSY") as caught:
                command(channel, "GET", "from")
            assert caught.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_process_that_is_paused_in_a_script_finishes_it(stack, new_node):
    primary = new_node().start("--lua-time-limit", 100)
    replica = new_node().follow(primary)
    work = "local began = os.clock() while os.clock() < began + 0.5 do end"
    script = begin(stack, primary, HALF + work + REST)
    primary.freeze()
    script.stays_silent(0.2)  # Past the limit.
    primary.thaw()
    assert script.read() == 100
    assert "past lua-time-limit" in primary.output()
    replica.catch_up(primary)
    assert balances(primary) == balances(replica) == [0, 100]


@pytest.mark.release_only
def test_a_script_deletes_every_key_however_long_it_takes(node):
    # The data fills a third of the machine, and its records pass transaction-max-memory.
    node.start("--machine-memory", "128mb", "--lua-time-limit", 50)
    fill = "for i = ARGV[1], ARGV[1] + 9999 do redis.call('set', 'key:' .. i, 'value') end"
    for first in range(0, 600_000, 10_000):
        node.run("EVAL", fill, 0, first)
    assert node.run("EVAL", SWEEP, 0) == 600_000
    assert node.restart(signal.SIGKILL).run("DBSIZE") == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_others_get_busy_until_a_runaway_is_killed(stack, node, threads):
    node.start("--io-threads", threads, "--lua-time-limit", 200)
    script = begin(stack, node)
    assert_busy(stack, node)
    assert web.get(node.http_port, "/healthz").status == 200
    assert web.scrape(node.http_port)
    assert node.call("AdminService/Status")
    assert Talk(stack, node.port)("SCRIPT", "KILL") == "+OK"
    assert "killed by user" in script.read()
    assert balances(node) == [100, 0]
    assert script("EVAL", HALF + REST, 0) == 100


@pytest.mark.parametrize("threads", [1, 2])
def test_a_runaway_that_came_over_grpc_is_killed_over_grpc(stack, node, threads):
    node.start("--io-threads", threads, "--lua-time-limit", 200).run("MSET", "from", 100, "to", 0)
    pool = stack.enter_context(ThreadPoolExecutor(1))
    channel = stack.enter_context(rpc.open_channel(node.address))
    script = pool.submit(command, channel, "EVAL", RUNAWAY, 0)
    wait_until(lambda: "halfway" in node.output(), "the script had written")
    try:
        assert_busy(stack, node)
    finally:
        command(channel, "SCRIPT", "KILL")
    assert "killed by user" in script.exception().details()
    assert balances(node) == [100, 0]


def test_no_one_sees_any_of_a_script_that_is_undone(stack, new_node):
    primary = new_node().start("--lua-time-limit", 0, "--notify-keyspace-events", "KA")
    primary.run("SET", "old", 1)
    replica = new_node().follow(primary)
    listener, watcher, reader = (Talk(stack, primary.port) for _ in range(3))
    listener("PSUBSCRIBE", "*old")
    watcher("WATCH", "old")
    effects = "for i = 1, 2000 do redis.call('incr', 'old') end redis.call('publish', 'old', 1) "
    assert primary.run("BGSAVE")
    script = begin(stack, primary, effects + RUNAWAY)
    reader.send("GET old")
    late = new_node().start("--replicaof", "127.0.0.1", primary.port)
    assert primary.info()["role"] == "master"
    assert Talk(stack, primary.port)("SCRIPT", "KILL") == "+OK"

    assert "It has changed nothing" in script.read()
    assert reader.read() == "1"
    watcher.send("MULTI", "APPEND old 0", "EXEC")
    assert [watcher.read() for _ in range(3)][-1] == [2]
    assert listener.read()[-1] == "append"
    for follower in replica, late:
        follower.catch_up(primary)
        assert (balances(follower), follower.run("GET", "old")) == ([100, 0], b"10")
    assert balances(primary.restart(signal.SIGKILL)) == [100, 0]


@pytest.mark.parametrize("how", ["SHUTDOWN", "SIGTERM"])
def test_a_stop_undoes_a_runaway(stack, node, how):
    node.start("--io-threads", 1, "--lua-time-limit", 200)
    begin(stack, node)
    if how == "SHUTDOWN":
        Talk(stack, node.port).send("SHUTDOWN NOSAVE")
    assert (node.wait() if how == "SHUTDOWN" else node.stop()) == 0
    assert balances(node.restart()) == [100, 0]


@pytest.mark.release_only
def test_what_the_system_refuses_is_the_requests_error(stack, node):
    node.start("--maxmemory", 0, "--machine-memory", "64gb", "--script-max-memory", "1gb")
    talk = Talk(stack, node.port)
    talk("SETRANGE", "large", 100_000_000, "x")
    talk("EVAL", "return 1", 0)
    mapped = int(Path(f"/proc/{node.process.pid}/statm").read_text().split()[0])
    cap = mapped * resource.getpagesize() + 150_000_000
    resource.prlimit(node.process.pid, resource.RLIMIT_AS, (cap, cap))

    assert talk("SETRANGE", "k", 500_000_000, "x").startswith("-OOM")
    assert talk("SETBIT", "k", 2**32 - 1, 1).startswith("-OOM")
    assert talk("BITOP", "NOT", "k", "large").startswith("-OOM")
    for greedy in (
        "return #('x'):rep(9e8)",
        "redis.pcall('setrange', 'j', 5e8, 1)",
        "for i = 1, 1e9 do redis.pcall('set', i, ('x'):rep(5000)) end",
    ):
        assert "changed nothing" in talk("EVAL", "redis.call('set', 'k', 1) " + greedy, 0), greedy
    assert talk("KEYS", "*") == ["large"]

    def is_full():
        talk.send(*(["SET", next(numbers), bytes(7000)] for _ in range(100)))
        return {talk.read()[:4] for _ in range(100)} != {"+OK"}

    numbers = itertools.count()
    while not is_full():
        pass
    assert talk("FLUSHALL", "SYNC") == "+OK"
    assert talk("SET", "k", 1) == "+OK"


def test_a_long_script_on_a_replica_sees_one_moment(stack, primary, new_node):
    replica = new_node().follow(primary)
    primary.run("SET", "k", 0)
    replica.catch_up(primary)
    script = """
    local first, began = redis.call('get', 'k'), os.clock()
    redis.log(3, 'halfway')
    while os.clock() < began + 0.6 do end
    return first .. ' ' .. redis.call('get', 'k')"""
    talk = Talk(stack, replica.port)
    talk.send(["EVAL_RO", script, 0])
    wait_until(lambda: "halfway" in replica.output())
    primary.run("INCR", "k")
    assert talk.read() == "0 0"
    replica.catch_up(primary)
    assert replica.run("GET", "k") == b"1"
