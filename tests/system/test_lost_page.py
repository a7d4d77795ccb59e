"""A page of the log reads as zeros, and later ones are intact."""

import signal
import subprocess

import pytest

from harness.paths import LAPSED

PAGE_BYTES = 4096


def write_keys(node, numbers):
    client = node.redis()
    for number in numbers:
        client.set(f"key-{number}.", "v" * 1000)


def lose_page(node, number):
    """The page after the one in which that key's name is."""
    (log,) = node.dir.glob("log-*")
    page = log.read_bytes().index(b"key-%d." % number) // PAGE_BYTES + 1
    with log.open("r+b") as file:
        file.seek(page * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


@pytest.mark.parametrize("role", ["primary", "replica"])
def test_in_the_unsynced_tail_it_is_a_torn_tail(new_node, role):
    primary = new_node().start("--appendfsync", "always")
    node = primary if role == "primary" else new_node().follow(primary)
    node.run("CONFIG", "SET", "appendfsync", "no")
    write_keys(primary, range(40))
    if node is not primary:
        node.catch_up(primary)
    node.kill()
    lose_page(node, 20)
    assert "torn tail" in node.start("--replicaof", "127.0.0.1", new_node().port).output()
    kept = node.run("DBSIZE")
    assert 20 <= kept < 25
    assert node.run("EXISTS", *(f"key-{number}." for number in range(kept))) == kept
    (file,) = node.dir.glob("set-aside-*")
    assert f"--dump-log {file}" in node.output()
    dump = subprocess.check_output([LAPSED, "--dump-log", file], text=True)
    assert all(f'"key-{number}."' in dump for number in range(30, 40))


@pytest.mark.parametrize(
    ("policy", "stop"), [("always", signal.SIGKILL), ("no", signal.SIGTERM)], ids=["killed", "stop"]
)
def test_in_synced_data_it_stops_the_start(new_node, policy, stop):
    node = new_node().start("--appendfsync", policy)
    write_keys(node, range(40))
    node.stop(stop)
    lose_page(node, 20)
    assert "is damaged at offset" in node.refusal()
