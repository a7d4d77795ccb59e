"""Roles that are set by hand: they outlast a restart, and no change of one drops data silently."""

import signal
import subprocess
from pathlib import Path

import pytest
import redis

from harness import web
from harness.paths import LAPSED
from harness.relay import Relay
from harness.waiting import wait_until


def role_of(node):
    """The port that it follows, or None on a primary."""
    return node.info().get("master_port")


def run_lapsed(*words):
    return subprocess.run([LAPSED, *words], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_a_promotion_outlasts_a_restart_of_each_node_with_its_old_flags(
    new_node, node, lapse, appendonly
):
    old = node.start("--appendonly", appendonly)
    new, sibling = (new_node().follow(old, "--appendonly", appendonly) for _ in range(2))
    lapse.output("--url", new.url, "promote")
    new.run("SET", "key", "value")
    for each in (old, sibling):
        each.restart(signal.SIGKILL)
        assert role_of(each) == new.port
        each.catch_up(new)
        assert each.run("GET", "key") == b"value"
    new.restart(signal.SIGKILL)
    assert role_of(new) is None
    assert new.run("GET", "key") == (b"value" if appendonly == "yes" else None)


@pytest.mark.parametrize("by_flag", [False, True])
def test_a_change_of_role_after_config_rewrite_outlasts_a_restart(
    new_node, node, tmp_path, by_flag
):
    first, second = new_node().port, new_node().port
    config = tmp_path / "lapse.conf"
    config.write_text("" if by_flag else f"replicaof 127.0.0.1 {first}\n")
    node.start(config, *(["--replicaof", "127.0.0.1", first] if by_flag else []))
    node.run("REPLICAOF", "NO", "ONE")
    node.run("CONFIG", "REWRITE")
    node.run("REPLICAOF", "127.0.0.1", second)
    assert role_of(node.restart()) == second
    node.run("CONFIG", "REWRITE")
    assert role_of(node.restart()) == second
    config.write_text(f"replicaof 127.0.0.1 {first}\n")
    assert role_of(node.restart()) == (second if by_flag else first)


def test_dropped_writes_are_reported_until_their_file_is_removed(primary, replica, lapse):
    primary.run("SET", "shared", "value")
    replica.catch_up(primary)
    replica.run("REPLICAOF", "NO", "ONE")
    primary.run("SET", "lost", "value")
    primary.run("REPLICAOF", "127.0.0.1", replica.port)
    primary.catch_up(replica)
    assert primary.run("GET", "lost") is None
    (file,) = primary.dir.glob("set-aside-*")
    assert f"lapsed --dump-log {file}" in primary.output()
    assert primary.call("AdminService/Status").set_aside_records == 1
    dump = run_lapsed("--dump-log", file).stdout
    assert ("lost" in dump, "shared" in dump) == (True, False)

    primary.restart()
    assert str(file) in primary.output()
    assert f"lapsed --dump-log {file}" in lapse.run("status").out.decode()
    metrics = web.get(primary.http_port, "/metrics").text
    assert "\nlapse_set_aside_files 1\n" in metrics
    assert f"\nlapse_set_aside_bytes {file.stat().st_size}\n" in metrics
    file.unlink()
    assert "set aside" not in lapse.run("status").out.decode()
    assert "\nlapse_set_aside_files 0\n" in web.get(primary.http_port, "/metrics").text


@pytest.mark.parametrize("compacted", [False, True])
def test_data_that_an_unrelated_primary_replaced_is_restored(new_node, primary, compacted):
    primary.run("HSET", "hash", "field", "value")
    if compacted:
        primary.run("SAVE")
    primary.run("SET", "key", "value")
    stranger = new_node().start()
    primary.run("REPLICAOF", "127.0.0.1", stranger.port)
    primary.catch_up(stranger)
    assert primary.run("DBSIZE") == 0

    file, *rest = map(Path, primary.call("AdminService/Status").set_aside_files)
    assert ("all-keys" in file.name, len(rest)) == (compacted, compacted)
    assert "--restore" in primary.output()
    assert "already holds Lapse data" in run_lapsed("--restore", file, stranger.dir).stderr
    restored = new_node()
    assert run_lapsed("--restore", file, restored.dir).returncode == 0
    restored.start()
    assert (restored.run("HGET", "hash", "field"), restored.run("GET", "key")) == (b"value",) * 2


def test_promote_changes_nothing_if_the_primary_could_not_follow(new_node, node, lapse):
    primary = node.start("--requirepass", "secret")
    replica = new_node().follow(primary, "--requirepass", "secret", "--masterauth", "secret")
    refused = lapse.run("--url", replica.url, "promote", LAPSE_PASSWORD="secret")
    assert refused.code != 0
    assert f"{primary.address} cannot reach it" in refused.error
    assert "set masterauth" in refused.error
    assert (role_of(primary), role_of(replica)) == (None, primary.port)
    assert "paused" not in primary.output()

    primary.run("CONFIG", "SET", "masterauth", "secret")
    lapse.output("--url", replica.url, "promote", LAPSE_PASSWORD="secret")
    assert (role_of(primary), role_of(replica)) == (replica.port, None)


def test_promote_has_the_nodes_follow_the_peer_host_and_clients_keep_their_address(
    stack, new_node, primary, lapse
):
    heir, sibling = new_node(), new_node().follow(primary)
    Relay(stack, ("127.0.0.2", heir.grpc_port), heir.grpc_port)
    heir.follow(primary, "--peer-host", "127.0.0.2", "--replica-announce-ip", "127.0.0.1")
    lapse.output("--url", heir.url, "promote")
    for each in (primary, sibling):
        assert each.info()["master_host"] == "127.0.0.2"
        assert each.call("AdminService/Status").upstream.address == heir.address
        with pytest.raises(redis.ReadOnlyError):
            each.run("SET", "key", "value")


def test_promote_passes_over_a_peer_host_that_leads_nowhere(new_node, primary, lapse):
    heir = new_node().follow(primary, "--peer-host", "127.0.0.2")
    lapse.output("--url", heir.url, "promote")
    assert primary.info()["master_host"] == "127.0.0.1"


def test_a_stopping_primary_waits_shutdown_timeout_for_a_slow_replica(new_node, node):
    primary = node.start("--shutdown-timeout", 600)
    replica = new_node().follow(primary)
    replica.freeze()
    for number in range(30):  # More than the sockets between them hold.
        primary.run("SET", number, b"x" * 1_000_000)
    primary.process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        primary.process.wait(3)  # Past the default.
    replica.thaw()
    assert primary.wait() == 0
    wait_until(lambda: replica.run("DBSIZE") == 30)
