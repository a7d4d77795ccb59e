"""The reasons and fields of errors, as a client without an SDK gets them."""

import grpc  # type: ignore[import-untyped, unused-ignore]
import pytest

from harness import rpc

Code = grpc.StatusCode
Error = rpc.message_class("Error")


def reason_of(error):
    reasons = error.DESCRIPTOR.fields_by_name["reason"].enum_type.values_by_number
    return reasons[error.reason].name.removeprefix("ERROR_REASON_")


def failure(node, *words, **fields):
    """The Error of a command, which must be the same in a batch as in a call of its own."""
    command = {"arguments": [str(word).encode() for word in words], **fields}
    error = node.call("CacheService/Batch", operations=[{"command": command}]).results[0].error
    with pytest.raises(grpc.RpcError) as caught:
        node.call("CacheService/Command", **command)
    trailers = dict(caught.value.trailing_metadata())
    details = Error.FromString(trailers.get("grpc-status-details-bin", b""))
    assert caught.value.code().value[0] == error.code
    assert (details.reason, details.position) == (error.reason, error.position)
    assert details.HasField("staleness") == error.HasField("staleness")
    if error.reason:
        assert (details.code, details.message) == (error.code, caught.value.details()[:1024])
    return error


def kind(error):
    return next(code for code in Code if code.value[0] == error.code), reason_of(error)


def test_a_commands_error_has_its_reason(node):
    node.start("--grpc-max-message-size", "2mb", "--proto-max-bulk-len", "1mb")
    node.run("SET", "k", bytes(900_000))
    for line, code, reason in [
        ("NOPE", Code.INVALID_ARGUMENT, "UNSPECIFIED"),
        ("LPOP k", Code.INVALID_ARGUMENT, "WRONG_TYPE"),
        ("RENAME missing k", Code.INVALID_ARGUMENT, "NO_SUCH_KEY"),
        ("MGET k k k", Code.RESOURCE_EXHAUSTED, "TOO_BIG"),
        ("SETRANGE k 2000000 x", Code.RESOURCE_EXHAUSTED, "OVER_LIMIT"),
    ]:
        assert kind(failure(node, *line.split())) == (code, reason), line
    node.run("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "noeviction")
    assert kind(failure(node, "SET", "a", 1)) == (Code.RESOURCE_EXHAUSTED, "OUT_OF_MEMORY")
    node.run("CONFIG", "SET", "min-replicas-to-write", 1)
    assert kind(failure(node, "DEL", "k")) == (Code.UNAVAILABLE, "NO_REPLICAS")


def test_a_transaction_gives_reasons_for_its_parts_and_for_the_whole(node, new_node):
    def atomic(on, *operations):
        return on.call("CacheService/Batch", operations=[{"atomic": {"operations": operations}}])

    node.start("--proto-max-bulk-len", "1mb").run("RPUSH", "", "x")
    part = atomic(node, {"get": {}}).results[0].atomic.results[0]
    assert reason_of(part.error) == "WRONG_TYPE"
    too_long = atomic(node, {"set": {"value": bytes(2 << 20)}})
    assert reason_of(too_long.results[0].error) == "OVER_LIMIT"
    assert reason_of(atomic(new_node().follow(node), {"set": {}}).results[0].error) == "READ_ONLY"


def test_a_replica_says_where_it_is_and_how_stale(primary, replica):
    def read(on, **bound):
        return failure(on, "GET", "n", bound={"max_wait": {}, **bound})

    assert kind(failure(replica, "SET", "k", 1)) == (Code.FAILED_PRECONDITION, "READ_ONLY")
    assert kind(read(replica, source="READ_SOURCE_PRIMARY")) == (Code.UNAVAILABLE, "PRIMARY_DOWN")
    replica.call("CacheService/Get", bound={"max_staleness": {}, "max_wait": {"seconds": 60}})
    replica.call("AdminService/PauseReplica")
    written = primary.call("CacheService/Increment", key=b"n").header.position

    behind = read(replica, after=written)
    assert kind(behind) == (Code.OUT_OF_RANGE, "BEHIND")
    assert behind.position == replica.call("CacheService/Get").header.position != written
    stale = read(replica, max_staleness={})
    assert kind(stale) == (Code.OUT_OF_RANGE, "STALE")
    assert stale.staleness.ToNanoseconds() > 0

    written.epoch_id ^= 1
    lost = read(primary, after=written)
    assert (kind(lost), lost.position) == ((Code.DATA_LOSS, "LOST"), written)


def test_a_script_can_pass_on_a_refusal_but_not_make_one_up(primary):
    def run(script):
        return kind(failure(primary, "EVAL", script, 0))

    plain = (Code.INVALID_ARGUMENT, "UNSPECIFIED")
    for start in "", "redis.call('incr', 'n')", "redis.pcall('mset', 'a', 'b', 'c')":
        for word in "READONLY", "LOADING", "NOREPLICAS", "TOOBIG", "OOM", "BEHIND", "LOST":
            assert run(f"{start} return redis.error_reply('{word} x')") == plain, (start, word)
    wrong_type = (Code.INVALID_ARGUMENT, "WRONG_TYPE")
    assert run("redis.call('lpop', 'n')") == wrong_type
    assert run(r"error({err = 'WRONGTYPE ' .. ('\255'):rep(1e4)})") == wrong_type

    primary.run("CONFIG", "SET", "min-replicas-to-write", 1)
    write = "redis.pcall('incr', 'n')"
    assert run(f"return {write}") == (Code.UNAVAILABLE, "NO_REPLICAS")
    assert run(f"{write} return redis.error_reply('READONLY x')") == plain
    assert run(f"redis.call('publish', 'c', 'm') return {write}") == plain
