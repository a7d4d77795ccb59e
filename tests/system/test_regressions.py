"""Faults that users of other caches have met, each as its own story on real processes."""

import time
from pathlib import Path

import grpc  # type: ignore[import-untyped, unused-ignore]
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness import raw
from harness.waiting import PATIENCE_S, wait_until

TWO_DAYS_S = 2 * 24 * 3600


def test_a_renamed_key_takes_its_deadline_or_its_lack_of_one_along(primary, replica):
    def expect_deadline(key, deadline):
        replica.catch_up(primary)
        assert [node.run("PEXPIRETIME", key) for node in (primary, replica)] == [deadline] * 2

    deadlines = {}
    for maker in ["SET cart x", "RPUSH cart x", "SADD cart " + " ".join(map(str, range(3000)))]:
        for order in ("order", "order again"):
            primary.run(*maker.split())
            primary.run("EXPIRE", "cart", 300)
            deadlines[order] = primary.run("PEXPIRETIME", "cart")
            primary.run("RENAME", "cart", order)
            expect_deadline(order, deadlines[order])
        primary.run(*maker.split())
        primary.run("RENAME", "cart", "order")
        expect_deadline("order", -1)
    primary.restart()
    expect_deadline("order", -1)
    expect_deadline("order again", deadlines["order again"])


def test_randomkey_answers_on_a_replica_whose_keys_are_all_due(new_node):
    # So that the key's DEL is not logged before the primary freezes, however busy the machine is.
    primary = new_node().start("--active-expire-mode", "off")
    replica = new_node().follow(primary)
    primary.run("SET", "only", 1, "PX", 200)
    replica.catch_up(primary)
    primary.freeze()
    wait_until(lambda: replica.run("GET", "only") is None)
    assert replica.run("RANDOMKEY") == b"only"  # As Redis answers.
    assert replica.run("DBSIZE") == 1
    primary.thaw()
    primary.run("CONFIG", "SET", "active-expire-mode", "exact")
    wait_until(lambda: replica.run("DBSIZE") == 0)


@pytest.mark.release_only
def test_a_quiet_stream_outlasts_many_keepalive_pings(primary, replica):
    options = [("grpc.keepalive_time_ms", 1000), ("grpc.http2.max_pings_without_data", 0)]
    with grpc.insecure_channel(primary.address, [*options, ("grpc.enable_http_proxy", 0)]) as link:
        stream = health_pb2_grpc.HealthStub(link).Watch(health_pb2.HealthCheckRequest())
        next(stream)
        # gRPC hangs up at the third ping that it finds too early.
        with pytest.raises(grpc.FutureTimeoutError):
            stream.exception(timeout=6)
    info = primary.info()
    assert (info["connected_slaves"], info["sync_full"] + info["sync_partial_ok"]) == (1, 1)


@pytest.mark.release_only  # A sanitizer wraps the same clock calls as libfaketime.
def test_a_step_of_the_wall_clock_ends_keys_and_no_connection(new_node, tmp_path):
    offset = tmp_path / "offset"
    offset.write_text("+0")
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    # The other two put jemalloc out of use: it asks the time while libfaketime allocates.
    env = {"LD_PRELOAD": f"{library} libstdc++.so.6 libc.so.6"}
    env |= {"FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1"}
    env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_DISABLE_SHM": "1"}
    flags = ("--timeout", 10 * PATIENCE_S)
    primary = new_node().start(*flags, env=env)
    replica = new_node().start(*flags, "--replicaof", "127.0.0.1", primary.port, env=env)
    primary.run("SET", "hour", 1, "EX", 3600)
    primary.run("SET", "week", 1, "EX", 7 * 24 * 3600)
    replica.catch_up(primary)

    with raw.connect(primary.port) as near, raw.connect(replica.port) as far:
        for idle in (near, far):
            idle.sendall(b"PING\r\n")
            assert idle.recv(7) == b"+PONG\r\n"
        (tmp_path / "next").write_text(f"+{TWO_DAYS_S}")
        (tmp_path / "next").replace(offset)
        wait_until(lambda: replica.run("DBSIZE") == 1)
        # Idle clients are looked for once a second.
        goal = primary.info()["uptime_in_seconds"] + 3
        wait_until(lambda: primary.info()["uptime_in_seconds"] >= goal)
        for idle in (near, far):
            assert raw.last_words(idle, b"PING\r\nQUIT\r\n") == b"+PONG\r\n+OK\r\n"
    info = primary.info()
    assert info["server_time_usec"] / 1e6 > time.time() + TWO_DAYS_S - PATIENCE_S
    assert info["uptime_in_seconds"] < TWO_DAYS_S
    assert (info["connected_slaves"], info["sync_full"] + info["sync_partial_ok"]) == (1, 1)
    assert replica.info()["master_last_io_seconds_ago"] < TWO_DAYS_S
    assert 0 < replica.run("TTL", "week") <= 5 * 24 * 3600
