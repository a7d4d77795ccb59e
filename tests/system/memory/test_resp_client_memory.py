"""What Redis clients can make a node hold, together."""

import resource
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest
import redis

from harness import raw, web
from harness.raw import encode
from harness.talk import Talk
from harness.waiting import wait_until

MIB = 2**20
VALUE = b"v" * 20 * MIB
FIELDS = {b"%d" % number: b"f" * 100_000 for number in range(200)}


@pytest.fixture
def small(new_node):
    """It believes that it is in a container of 256 MiB, and evicts keys at its limit."""
    return new_node().start("--machine-memory", "256mb", "--maxmemory-policy", "allkeys-lru")


def stall(stack, node, request, clients=40):
    """Connects clients that send as much of `request` as the node takes, and never read."""
    for _ in range(clients):
        connection = stack.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", node.port))
        connection.settimeout(0.02)
        with suppress(TimeoutError, ConnectionError):
            connection.sendall(request)


def wait_for_evictions(node, count=1):
    wait_until(lambda: node.info()["evicted_clients"] >= count, "clients were closed")


@pytest.mark.release_only
@pytest.mark.parametrize(
    "request_",
    [
        encode(b"HGETALL", b"hash"),
        encode(b"GET", b"string"),
        encode(b"HGET", b"hash", b"1") * 20_000,
        b"MULTI\r\nHGETALL hash\r\nEXEC\r\n",
        encode(b"EVAL", b"return redis.call('get', 'string')", b"0"),
        encode(b"SET", b"new", VALUE)[:-100],
        b"MULTI\r\n" + encode(b"SET", b"new", b"v" * 50_000) * 200,
    ],
    ids=["hgetall", "get", "pipeline", "exec", "script", "half a request", "queued commands"],
)
def test_clients_that_stall_are_closed_and_others_are_served(new_node, stack, request_):
    node = new_node().start("--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
    client = node.redis()
    client.set("string", VALUE)
    client.hset("hash", mapping=FIELDS)
    before = node.peak_resident_bytes()

    stall(stack, node, request_)
    wait_for_evictions(node)
    assert client.get("string") == VALUE
    assert node.peak_resident_bytes() < before + 128 * MIB
    assert (client.dbsize(), client.info()["evicted_keys"]) == (2, 0)


@pytest.mark.release_only
@pytest.mark.parametrize("value_bytes", [10_000, MIB])
def test_a_transaction_that_outgrows_the_machine_is_refused(small, value_bytes):
    transaction = small.redis().pipeline()
    value = bytes(value_bytes)
    for key in range(200 * MIB // value_bytes):
        transaction.set(key, value)
    with pytest.raises(redis.OutOfMemoryError):
        transaction.execute()
    assert small.peak_resident_bytes() < 230 * MIB
    assert small.run("DBSIZE") == 0


def test_a_write_that_only_just_fits_is_answered(small):
    client = small.redis()
    for _ in range(5):
        assert client.set("k", bytes(48 * MIB))
        assert client.delete("k")
    assert small.info()["evicted_clients"] == 0


def test_a_slow_reader_of_a_large_value_keeps_no_one_waiting(small, stack):
    value = bytes(30 * MIB)
    small.run("SET", "k", value)
    slow = stack.enter_context(raw.connect(small.port))
    slow.sendall(encode(b"GET", b"k"))
    received = len(slow.recv(1))
    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(small.run, "GET", "k")
        while wait([other], timeout=0.05).not_done:
            received += len(slow.recv(100_000))
    assert other.result() == value
    assert received < len(value) / 2
    assert small.info()["evicted_clients"] == 0


def test_many_small_clients_are_bounded_in_sum(new_node, stack):
    node = new_node().start("--maxmemory-clients", "1mb")
    stall(stack, node, encode(b"SET", b"k", b"v" * 30_000)[:-100], clients=200)
    wait_for_evictions(node, 100)
    wait_until(lambda: node.info()["mem_clients_normal"] < 1.5 * MIB)


@pytest.mark.parametrize(
    "commands",
    [
        b"MULTI\r\n" + encode(b"SET", b"k", b"v" * 10_000) * 200,
        encode(b"WATCH", *(b"%d" % number for number in range(10_000))),
        encode(b"SUBSCRIBE", *(b"%0200d" % number for number in range(3_000))),
        b"GET k\r\n" * 500_000,
    ],
    ids=["queued commands", "watched keys", "subscriptions", "unread pipeline"],
)
def test_a_client_that_piles_up_more_than_the_given_limit_is_closed(new_node, stack, commands):
    node = new_node().start("--maxmemory-clients", "1mb")
    bystander = Talk(stack, node.port)
    assert bystander("SET", "k", "v" * 10_000) == "+OK"
    stall(stack, node, commands, clients=1)
    wait_for_evictions(node)
    assert bystander("PING") == "+PONG"
    wait_until(lambda: node.info()["mem_clients_normal"] < MIB // 4)
    assert "lapse_evicted_clients_total 1" in web.get(node.http_port, "/metrics").text


def test_a_client_with_no_evict_is_spared(new_node, stack):
    node = new_node().start("--maxmemory-clients", "1mb")
    spared = Talk(stack, node.port)
    assert spared("CLIENT", "NO-EVICT", "ON") == "+OK"
    assert spared("WATCH", *range(10_000)) == "+OK"
    stall(stack, node, encode(b"WATCH", *(b"%d" % number for number in range(10_000))), clients=1)
    wait_for_evictions(node)
    assert spared("PING") == "+PONG"


@pytest.mark.release_only
def test_subscribers_that_never_read_are_bounded_in_sum(small, stack):
    stall(stack, small, b"SUBSCRIBE news\r\n", clients=100)
    client = small.redis()
    wait_until(lambda: client.pubsub_numsub("news") == [(b"news", 100)])
    client.publish("news", b"m" * 7 * MIB)
    wait_for_evictions(small, 70)
    assert small.peak_resident_bytes() < 256 * MIB


def test_honest_clients_take_turns_with_values_larger_than_the_budget(new_node):
    node = new_node().start("--maxmemory", "64mb", "--appendonly", "no")
    assert node.info()["maxmemory_clients"] < len(VALUE)

    def write_and_read(client):
        return client.set("k", VALUE) and client.get("k") == VALUE

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, [node.redis() for _ in range(4)]))
    assert node.info()["evicted_clients"] == 0


def test_pipelines_larger_than_the_budget_are_sent_before_they_are_read(new_node):
    node = new_node().start("--maxmemory", "64mb", "--appendonly", "no")
    word = b"w" * 50_000

    def echo(client):
        pipeline = client.pipeline(transaction=False)
        for _ in range(600):
            pipeline.echo(word)
        return pipeline.execute() == [word] * 600

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(echo, [node.redis(), node.redis()]))
    assert node.info()["evicted_clients"] == 0


@pytest.mark.release_only
def test_a_reply_that_the_machine_cannot_hold_is_an_error(small):
    client = small.redis()
    client.set("k", b"v" * MIB)
    client.sadd("short", "m")
    client.sadd("long", b"m" * MIB)
    for command in (
        ["MGET", *["k"] * 900],
        ["SRANDMEMBER", "short", -10_000_000],
        ["SRANDMEMBER", "long", -900],
    ):
        with pytest.raises(redis.OutOfMemoryError, match="to spare"):
            client.execute_command(*command)

    transaction = client.pipeline()
    for _ in range(900):
        transaction.get("k")
    replies = transaction.execute(raise_on_error=False)
    assert len(replies[0]) == MIB
    assert "node's memory" in str(replies[-1])
    assert small.peak_resident_bytes() < 256 * MIB
    assert client.info()["evicted_clients"] == 0


def test_a_request_that_the_machine_cannot_hold_is_refused_at_its_length(small):
    start = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$400000000\r\nvv"
    assert raw.last_words(raw.connect(small.port), start).startswith(b"-OOM the request needs")


@pytest.mark.release_only
def test_an_allocation_that_fails_is_the_error_of_its_request(primary):
    client = primary.redis()
    client.set("k", b"v" * MIB)
    pages = int(Path(f"/proc/{primary.process.pid}/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + 128 * MIB
    resource.prlimit(primary.process.pid, resource.RLIMIT_AS, (limit, limit))

    with pytest.raises(redis.OutOfMemoryError, match="has no memory"):
        client.mget(["k"] * 400)
    start = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$400000000\r\n" + bytes(MIB)
    assert raw.last_words(raw.connect(primary.port), start).startswith(b"-OOM the system has no")
    assert len(client.get("k")) == MIB


@pytest.mark.parametrize("limit", ["normal 1mb 0 0", "normal 0 1mb 1"])
def test_a_client_past_the_normal_output_limit_is_closed(primary, stack, limit):
    client = primary.redis()
    client.set("large", VALUE)
    client.config_set("client-output-buffer-limit", limit)
    stall(stack, primary, b"GET large\r\n", clients=1)
    wait_until(lambda: client.info()["client_output_buffer_limit_disconnections"] == 1)
    assert len(client.getrange("large", 0, 499_999)) == 500_000


def test_the_limit_is_a_size_or_a_share_of_maxmemory(small):
    client = small.redis()
    assert client.config_get("maxmemory-clients") == {"maxmemory-clients": "auto"}
    assert 20 * MIB < client.info()["maxmemory_clients"] < 26 * MIB
    client.config_set("maxmemory-clients", "5%")
    client.config_set("maxmemory", 100_000_000)
    assert client.config_get("maxmemory-clients") == {"maxmemory-clients": "5%"}
    assert client.info()["maxmemory_clients"] == 5_000_000
    for wrong in "101%", "-1", "%", "much":
        with pytest.raises(redis.ResponseError):
            client.config_set("maxmemory-clients", wrong)
