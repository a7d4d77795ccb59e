"""SLOWLOG, and INFO's statistics of commands and errors."""

import time
from contextlib import suppress

import pytest
import redis

from harness import web
from harness.peers import start_peer


def plain(client):
    """Has it return replies as they are, errors too."""
    client.response_callbacks.clear()

    def run(*words):
        try:
            return client.execute_command(*words)
        except redis.ResponseError as error:
            return str(error)

    return run


@pytest.fixture
def real_redis(stack, tmp_path):
    port = start_peer(stack, tmp_path)
    return stack.enter_context(redis.Redis("127.0.0.1", port, protocol=2, driver_info=None))


def test_entries_and_errors_are_those_of_redis(primary, real_redis):
    def story(client):
        run = plain(client)
        run("CONFIG", "SET", "slowlog-log-slower-than", 0)
        run("SLOWLOG", "RESET")
        run("SET", "key", "v" * 128)
        run("sEt", "key", "v" * 129)
        run("INCR", "key")
        run("SADD", "set", *range(30))
        run("SADD", "set", *range(31))
        run("GET")
        run("NO-SUCH-COMMAND")
        entries = run("SLOWLOG", "GET", -1)
        seen = [[(entries[0][0] - entry[0], entry[3], entry[5]) for entry in entries]]
        for words in ("GET -2", "GET x", "GET 0", "LEN", "LEN 1", "RESET 1", "WHAT", ""):
            seen.append(run("SLOWLOG", *words.split()))
        seen += [len(run("SLOWLOG", "GET")), len(run("SLOWLOG", "GET", 2))]
        run("CONFIG", "SET", "slowlog-max-len", 3)
        run("CONFIG", "SET", "slowlog-log-slower-than", -1)
        return [*seen, *(run("SLOWLOG", word) for word in ("LEN", "RESET", "LEN"))]

    assert story(primary.redis()) == story(real_redis)


def test_statistics_are_those_of_redis(primary, real_redis):
    def story(client):
        for command in ("SET k v", "GET k", "GET k", "GET", "INCR k", "LPOP k", "NO-SUCH"):
            with suppress(redis.ResponseError):
                client.execute_command(*command.split())
        stats = client.info("commandstats")
        counts = {
            (name, field): stats[f"cmdstat_{name}"][field]
            for name in ("set", "get", "incr", "lpop")
            for field in ("calls", "rejected_calls", "failed_calls")
        }
        errors = client.info("errorstats")
        in_usual_info = "cmdstat_get" in client.info()
        client.config_resetstat()
        return (
            counts,
            errors,
            in_usual_info,
            "cmdstat_get" in client.info("all"),
            client.info("errorstats"),
        )

    assert story(primary.redis()) == story(real_redis)


def test_entry_names_its_time_and_its_client(primary):
    client = primary.redis()
    client.config_set("slowlog-log-slower-than", 0)
    began = int(time.time())
    primary.call("CacheService/Get", key=b"over-grpc")
    client.get("over-resp")
    resp, grpc = client.slowlog_get(2)
    assert (resp["command"], grpc["command"]) == (b"GET over-resp", b"get over-grpc")
    assert began <= grpc["start_time"] <= resp["start_time"] <= time.time()
    port = client.connection_pool.get_connection()._sock.getsockname()[1]
    assert resp["client_address"] == b"127.0.0.1:%d" % port
    assert grpc["client_address"].startswith(b"127.0.0.1:")


def test_no_secret_is_kept_even_from_a_mistyped_command(primary):
    run = plain(primary.redis())
    run("CONFIG", "SET", "slowlog-log-slower-than", 0)
    commands = (
        "CONFIG SET hz 20 RequirePass s3cret masterauth s3cret",
        "AUTH s3cret",
        "AUTH default s3cret",
        "CONFIG SET requirepas s3cret",
        "CONFIG SET requirepass two s3cret",
        "CONFIG requirepass s3cret",
        "REPLICAOF grpc://default:s3cret@127.0.0.1:1",
        "HELLO 2 AUTH default s3cret",
    )
    for command in commands:
        run(*command.split())
    logged = [b" ".join(entry[3]) for entry in run("SLOWLOG", "GET", -1)]
    assert b"s3cret" not in b" ".join(logged)
    assert b"CONFIG SET hz 20 RequirePass (redacted) masterauth (redacted)" in logged
    assert b"AUTH (redacted) (redacted)" in logged


@pytest.mark.parametrize("protocol", ["resp", "grpc"])
def test_slow_command_among_quick_ones_is_singled_out(new_node, protocol):
    node = new_node().start("--appendonly", "no")
    node.run("SETRANGE", "large", 200_000_000, "v")
    # Filling 200 MB takes longer than the default limit on any machine.
    commands = [("GET", "a")] * 5 + [("BITOP", "NOT", "other", "large")] + [("GET", "b")] * 5
    if protocol == "resp":
        pipeline = node.redis().pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        pipeline.execute()
    else:
        words = [[str(word).encode() for word in command] for command in commands]
        node.call("CacheService/Batch", operations=[{"command": {"arguments": w}} for w in words])
    client = node.redis()
    logged = {entry["command"]: entry["duration"] for entry in client.slowlog_get()}
    took_us = client.info("commandstats")["cmdstat_bitop"]["usec"]
    assert logged[b"BITOP NOT other large"] == took_us >= 10_000


def test_transaction_and_script_are_one_entry_each_and_keep_no_secret(primary):
    run = plain(primary.redis())
    run("CONFIG", "SET", "slowlog-log-slower-than", 0)
    run("SLOWLOG", "RESET")
    for command in ("MULTI", "SET key v", "CONFIG SET masterauth s3cret", "EXEC"):
        run(*command.split())
    run("EVAL", "return redis.call('GET', 'key')", 0)
    logged = [entry[3][0] for entry in run("SLOWLOG", "GET", -1)]
    assert logged == [b"EVAL", b"EXEC", b"MULTI", b"SLOWLOG"]


def test_waiting_for_replicas_is_not_slow_and_counts_once(primary):
    client = primary.redis()
    assert client.wait(1, 1000) == 0
    stats = client.info("commandstats")["cmdstat_wait"]
    assert stats["calls"] == 1
    assert stats["usec"] < 1_000_000


def test_latency_tracking_can_be_turned_off(new_node):
    node = new_node().start("--latency-tracking", "no")
    node.run("PING")
    metrics = web.scrape(node.http_port)
    assert metrics['commands_total{command="ping"}'] == 1
    assert metrics["command_duration_seconds_count"] == 0
