"""The operation `atomic` over gRPC, as a client without an SDK sends it."""

import grpc  # type: ignore[import-untyped, unused-ignore]
import pytest

from harness.waiting import wait_until

INCREMENT = {"increment": {"key": b"n"}}


def command(line, **fields):
    return {"command": {"arguments": line.encode().split(), **fields}}


def atomic(node, *operations, **fields):
    whole = {"atomic": {"operations": operations, **fields}}
    return node.call("CacheService/Batch", operations=[whole]).results[0]


def test_each_kind_of_operation_runs_and_a_replica_applies_all_in_one_step(primary, replica):
    replica.call("AdminService/PauseReplica")
    results = atomic(
        primary,
        {"set": {"key": b"a", "value": b"text", "database": 1, "ttl": {"seconds": 100}}},
        {"increment": {"key": b"a", "database": 1}},
        {"ttl": {"key": b"a", "database": 1}},
        INCREMENT,
        command("RPUSH l x y"),
        {"scan": {"pattern": b"l"}},
        {"get": {"key": b"n"}},
    ).atomic.results
    assert results[0].set.applied
    assert "not an integer" in results[1].error.message
    assert results[2].ttl.ttl.ToMilliseconds() == 100_000
    assert (results[3].increment.value, results[4].command.value.integer) == (1, 2)
    assert (results[5].scan.keys, results[6].get.value) == ([b"l"], b"1")
    wait_until(lambda: replica.info()["slave_read_repl_offset"] == 3)
    replica.call("AdminService/StepReplica")
    assert replica.info()["slave_repl_offset"] == 3


def test_a_malformed_part_is_named_and_nothing_runs(primary):
    for part, words in [
        (command("NOPE"), "unknown command"),
        (command("GET"), "wrong number of arguments"),
        (command("CONFIG GET hz"), "'config' not allowed"),
        (command("WATCH a"), "'watch' not allowed"),
        (command("SELECT 1"), "set `database`"),
        (command("GET a", database=99), "out of range"),
        (command("GET a", bound={"max_wait": {}}), "a bound of its own"),
        ({"atomic": {"operations": [INCREMENT]}}, "atomic itself"),
        ({}, "empty"),
    ]:
        error = atomic(primary, INCREMENT, part).error
        assert error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
        assert words in error.message
        assert "operation 2 of 2" in error.message
    assert primary.run("DBSIZE") == 0


def test_a_replica_refuses_a_write_or_an_unmet_bound_for_the_whole(primary, replica):
    get = {"get": {"key": b"n"}}
    assert atomic(replica, get, INCREMENT).error.message.startswith("READONLY")
    replica.call("AdminService/PauseReplica")
    position = primary.call("CacheService/Increment", key=b"n").header.position
    behind = atomic(replica, get, bound={"after": position, "max_wait": {}})
    assert behind.error.message.startswith("BEHIND")
    replica.call("AdminService/ResumeReplica")
    met = atomic(replica, get, bound={"after": position, "max_wait": {"seconds": 60}})
    assert met.atomic.results[0].get.value == b"1"


def test_it_waits_out_a_pause_and_runs_once(primary):
    primary.call("AdminService/PauseWrites", duration={"nanos": 300_000_000})
    operations = [command("PING"), {"atomic": {"operations": [INCREMENT] * 2}}, INCREMENT]
    _, whole, last = primary.call("CacheService/Batch", operations=operations).results
    assert [result.increment.value for result in (*whole.atomic.results, last)] == [1, 2, 3]


def test_multi_points_to_the_atomic_operation(primary):
    with pytest.raises(grpc.RpcError, match="use an `atomic` operation"):
        primary.call("CacheService/Command", arguments=[b"MULTI"])
