"""What /metrics says, against what was done to the nodes."""

import math
import queue
import re
import resource
import subprocess
import time
from pathlib import Path

import grpc
import pytest
import redis

from harness import rpc, web
from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.paths import ROOT
from harness.waiting import wait_until

LAG = "replication_lag_seconds"


def scrape(node):
    return web.scrape(node.http_port)


def scrape_until(node, condition):
    return wait_until(lambda: now if condition(now := scrape(node)) else None)


def of_replica(name, node):
    return f'replica_lag_{name}{{replica="{node.address}"}}'


def at_most(metrics, histogram, seconds):
    prefix = f'{histogram}_bucket{{le="'
    bounds = {float(s[len(prefix) : -2]): n for s, n in metrics.items() if s.startswith(prefix)}
    return bounds[seconds]


def test_exposition_passes_promtool_and_has_the_documented_families(
    stack, tmp_path, primary, replica
):
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd").start()).begin(size=1)
    families = set()
    for node in (primary, replica, *cluster.nodes):
        text = web.get(node.http_port, "/metrics").text
        check = subprocess.run(
            ["promtool", "check", "metrics"],
            input=text,
            text=True,
            capture_output=True,
            check=False,
        )
        assert (check.returncode, check.stdout + check.stderr) == (0, "")
        names = re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)
        families |= {name for name in names if re.search(f"^{name}", text, re.MULTILINE)}
    manual = (ROOT / "docs/metrics.md").read_text()
    assert families == set(re.findall(r"^\| `(lapse_\w+)", manual, re.MULTILINE))


def test_counts_and_sizes_agree_with_what_was_done_and_with_info(new_node):
    node = new_node().start("--maxmemory", "2mb", "--maxmemory-policy", "allkeys-lru")
    client = node.redis()
    node.run("CONFIG", "SET", "appendfsync", "always")
    pipeline = client.pipeline(transaction=False)
    for number in range(3000):
        pipeline.set(f"secret-key-{number}", "v" * 1000, ex=3600 if number % 2 else None)
    pipeline.execute()
    client.set("secret-key", "v")
    node.call("CacheService/Batch", operations=[{"get": {"key": b"secret-key"}}] * 20)
    assert client.get("missing") is None
    with pytest.raises(redis.ResponseError):
        client.incr("secret-key")
    metrics, info = scrape(node), client.info()

    assert metrics['commands_total{command="set"}'] == 3001
    assert metrics['commands_total{command="get"}'] == 21
    assert (metrics["keyspace_hits_total"], metrics["keyspace_misses_total"]) == (20, 1)
    assert metrics["command_errors_total"] == 1
    assert metrics["command_duration_seconds_count"] == info["total_commands_processed"] == 3024
    assert metrics["command_duration_seconds_sum"] > 0
    assert metrics["evicted_keys_total"] == 3001 - metrics["keys"] > 0
    assert metrics["expiring_keys"] == info["db0"]["expires"]
    assert 2**20 < metrics["memory_used_bytes"] <= metrics["memory_limit_bytes"] == 2 * 2**20
    assert metrics["memory_resident_bytes"] > metrics["memory_used_bytes"]
    assert metrics["log_size_bytes"] == info["aof_current_size"] > 3_000_000
    assert metrics["log_fsync_seconds_count"] >= 2
    assert metrics["applied_sequence"] == info["master_repl_offset"]
    assert not [series for series in metrics if "secret" in series]


def test_expiry_delay_counts_both_lazy_and_active_expiries(new_node):
    node = new_node().start("--active-expire-mode", "off")
    for key in "abc":
        node.run("SET", key, "v", "PX", 1)
    time.sleep(0.06)
    assert node.run("GET", "a") is None
    node.run("CONFIG", "SET", "active-expire-mode", "exact")
    metrics = scrape_until(node, lambda now: now["expiry_delay_seconds_count"] == 3 > now["keys"])
    assert metrics['expired_keys_total{mode="lazy"}'] == 1
    assert at_most(metrics, "expiry_delay_seconds", 0.05) == 0
    assert at_most(metrics, "expiry_delay_seconds", 250) == 3
    assert scrape(node)['expired_keys_total{mode="active"}'] == 2


@pytest.mark.parametrize(
    "skew", [None, *(pytest.param(skew, marks=pytest.mark.release_only) for skew in ("+1h", "-1h"))]
)
def test_injected_delay_shows_as_lag_and_as_the_window(new_node, primary, skew):
    env = {}
    if skew:
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        # It and jemalloc each need the other to start, so the system's allocator is put first.
        env = {"LD_PRELOAD": f"{library} libstdc++.so.6 libc.so.6", "FAKETIME": skew}
        env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_DISABLE_SHM": "1"}
    flags = ("--replicaof", "127.0.0.1", primary.port, "--replica-apply-delay-ms", 300)
    replica = new_node().start(*flags, env=env)
    replica.catch_up(primary)
    hours_off = round((replica.info()["server_time_usec"] / 1e6 - time.time()) / 3600)
    assert hours_off == int((skew or "0").removesuffix("h"))

    for number in range(50):
        primary.run("SET", number, "v", "PX", 20)
    primary.run("SET", "deleted", "v", "EX", 3600)
    primary.run("DEL", "deleted")
    wait_until(lambda: primary.run("DBSIZE") == 0)
    replica.catch_up(primary)
    metrics = scrape_until(replica, lambda now: now[LAG] < 1)
    assert metrics[LAG] >= 0.3
    assert metrics["inconsistency_window_seconds_count"] == 50
    assert at_most(metrics, "inconsistency_window_seconds", 0.25) == 0
    assert at_most(metrics, "inconsistency_window_seconds", 250) == 50
    assert metrics["expiry_delay_seconds_count"] == 0
    assert scrape(primary)["inconsistency_window_seconds_count"] == 0

    replica.restart()
    assert scrape(replica)["inconsistency_window_seconds_count"] == 0


def test_paused_replica_is_behind_by_the_same_amount_from_every_end(new_node, primary, replica):
    chained = new_node().follow(replica)
    replica.call("AdminService/PauseReplica")
    size_before = scrape(primary)["log_size_bytes"]
    for number in range(10):
        primary.run("SET", number, "v" * 100)
    written = scrape(primary)["log_size_bytes"] - size_before

    for node in (replica, chained):
        scrape_until(
            node,
            lambda now: (
                (now["replication_lag_records"], now["replication_lag_bytes"], now[LAG] > 0.2)
                == (10, written, True)
            ),
        )
    assert scrape(replica)["replication_paused"] == 1
    seen = scrape_until(primary, lambda now: now[of_replica("seconds", replica)] > 0.2)
    assert seen[of_replica("records", replica)] == 10
    assert seen[of_replica("bytes", replica)] == written

    replica.call("AdminService/ResumeReplica")
    for node in (replica, chained):
        scrape_until(node, lambda now: now["replication_lag_bytes"] == 0 and now[LAG] < 0.1)
    scrape_until(primary, lambda now: now[of_replica("bytes", replica)] == 0)


def test_reads_of_due_keys_are_counted_by_outcome(primary, replica):
    primary.run("CONFIG", "SET", "active-expire-mode", "off")
    primary.run("SET", "key", "v", "PX", 1)
    replica.catch_up(primary)
    wait_until(lambda: replica.run("GET", "key") is None)
    replica.run("CONFIG", "SET", "replica-expired-reads", "serve")
    assert [replica.run("GET", "key") for _ in range(2)] == [b"v", b"v"]
    metrics = scrape(replica)
    assert metrics['due_reads_total{outcome="hidden"}'] == 1
    assert metrics['due_reads_total{outcome="served"}'] == 2


def test_frozen_primary_makes_the_lag_rise_and_the_replica_unready(primary, replica):
    replica.run("CONFIG", "SET", "replica-max-staleness-ms", 500, "replica-read-wait-ms", 0)
    wait_until(lambda: web.get(replica.http_port, "/readyz").status == 200)
    primary.freeze()
    metrics = scrape_until(replica, lambda now: now[LAG] > 1.2 and now["ready"] == 0)
    assert metrics[LAG] < scrape(replica)[LAG] < math.inf
    scrape_until(replica, lambda now: math.isnan(now["replication_lag_records"]))
    readiness = web.get(replica.http_port, "/readyz")
    assert readiness.status == 503
    assert re.search(r"may be \d+ ms behind, and replica-max-staleness-ms is 500", readiness.text)
    assert web.get(replica.http_port, "/healthz").status == 200
    with pytest.raises(redis.ResponseError, match="STALE"):
        replica.run("GET", "key")
    assert scrape(replica)["stale_reads_refused_total"] == 1

    primary.thaw()
    wait_until(lambda: web.get(replica.http_port, "/readyz").status == 200)


def test_link_and_syncs_are_followed_through_an_outage_and_a_promotion(new_node):
    primary = new_node()
    replica = new_node().start("--replicaof", "127.0.0.1", primary.port)
    metrics = scrape(replica)
    assert (metrics[LAG], metrics["replication_link_up"]) == (math.inf, 0)
    assert math.isnan(metrics["replication_lag_bytes"])
    assert web.get(replica.http_port, "/readyz")[::2] == (503, "the replica has not yet synced\n")

    primary.start().run("SET", "key", "v")
    replica.catch_up(primary)
    assert scrape(primary)['syncs_served_total{kind="full"}'] == 1
    primary.stop()
    scrape_until(replica, lambda now: now["replication_link_up"] == 0 and now["ready"] == 1)
    replica.run("CONFIG", "SET", "replica-serve-stale-data", "no")
    assert "the link is down" in web.get(replica.http_port, "/readyz").text

    primary.restart()
    metrics = scrape_until(replica, lambda now: now['syncs_received_total{kind="partial"}'] == 1)
    assert metrics['syncs_received_total{kind="full"}'] == metrics["replication_link_up"] == 1
    assert scrape(primary)['syncs_served_total{kind="partial"}'] == 1

    replica.run("REPLICAOF", "NO", "ONE")
    promoted = scrape(replica)
    assert LAG not in promoted
    assert promoted["epoch"] > metrics["epoch"]
    assert any(series.startswith('node_info{role="primary"') for series in promoted)


def test_replica_that_is_loading_is_healthy_but_not_ready(new_node, primary):
    primary.run("SETRANGE", "large", 1_000_000, "v")
    replica = new_node().start()
    # With no room for the snapshot, the sync cannot end.
    limits = resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))
    replica.run("REPLICAOF", "127.0.0.1", primary.port)
    metrics = scrape_until(replica, lambda now: now["loading"])
    assert (metrics["ready"], metrics[LAG]) == (0, math.inf)
    assert web.get(replica.http_port, "/readyz")[::2] == (503, "the node is loading\n")
    assert web.get(replica.http_port, "/healthz").status == 200


def test_log_that_cannot_be_written_shows(primary):
    assert scrape(primary)["log_writable"] == 1
    limits = resource.prlimit(primary.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(primary.process.pid, resource.RLIMIT_FSIZE, (10_000, limits[1]))
    connection = primary.redis().connection_pool.get_connection()
    connection.send_command("SET", "key", "v" * 20_000)
    scrape_until(primary, lambda now: now["log_writable"] == 0)
    resource.prlimit(primary.process.pid, resource.RLIMIT_FSIZE, limits)
    scrape_until(primary, lambda now: now["log_writable"] == 1)


def test_replicas_that_leave_take_their_series_with_them(new_node, primary):
    alone = scrape(primary).keys()
    for leave in ("stop", "kill"):
        replica = new_node().follow(primary)
        assert of_replica("seconds", replica) in scrape(primary)
        getattr(replica, leave)()
        assert scrape_until(primary, lambda now: now["connected_replicas"] == 0).keys() == alone


def follow_as(stack, node, host):
    """Opens a replica's stream, and returns its first response. It sends no probe."""
    request = rpc.request(
        "ReplicationService/Follow",
        hello={
            "format_version": 2,
            "feature_level": 4,
            "databases": 16,
            "node_id": 7,
            "grpc_port": 9,
            "announced_host": host,
        },
    )
    requests = queue.SimpleQueue()
    requests.put(request)
    stack.callback(requests.put, None)
    channel = stack.enter_context(rpc.open_channel(node.address))
    stream = channel.stream_stream("/lapse.v1.ReplicationService/Follow")(iter(requests.get, None))
    stack.callback(stream.cancel)
    return next(stream)


@pytest.mark.parametrize("host", ['a"} 1\nlapse_forged{b="', "<script>", "a\\", "a" * 300])
def test_name_that_is_no_host_never_reaches_a_label(stack, primary, host):
    alone = scrape(primary).keys()
    with pytest.raises(grpc.RpcError, match="announced_host is not a host name"):
        follow_as(stack, primary, host)
    assert scrape(primary).keys() == alone


def test_streams_with_one_address_are_one_series_and_a_sync_is_not_caught_up(stack, primary):
    for _ in range(3):
        follow_as(stack, primary, "::1")
    assert primary.info()["connected_slaves"] == 3
    metrics = scrape(primary)
    assert metrics["connected_replicas"] == 1
    assert metrics['replica_lag_seconds{replica="[::1]:9"}'] == math.inf
    assert math.isnan(metrics['replica_lag_records{replica="[::1]:9"}'])
