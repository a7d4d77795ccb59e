"""`lapse bench`, against real servers."""

import getpass
import json
import re
import signal
import socket
import subprocess
import threading
import time

import pytest
import redis

from harness.peers import start_peer
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.release_only

SMALL = ("--keys", 100, "--connections", 3, "--requests", 1000)
each_protocol = pytest.mark.parametrize("protocol", ["grpc", "resp"])


def url_of(node, protocol):
    return node.url if protocol == "grpc" else f"redis://127.0.0.1:{node.port}"


def key(number):
    return b"bench:%010d" % number


def value(number, size=32):
    return (b"%010d" % number)[-size:].ljust(size, b"x") if size else b""


def failure(outcome, code):
    assert outcome.code == code, outcome
    return outcome.error


@pytest.fixture
def memcached_url(stack):
    port = reserve_ports(stack)
    command = ["setpriv", "--pdeathsig", "KILL", "memcached", "--listen=127.0.0.1"]
    command += [f"--port={port}", "--udp-port=0", f"--user={getpass.getuser()}"]
    stack.callback(stack.enter_context(subprocess.Popen(command)).kill)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens)
    return f"memcached://127.0.0.1:{port}"


@pytest.mark.parametrize("server", ["grpc", "resp", "redis"])
def test_the_report_agrees_with_the_server(lapse, node, stack, tmp_path, server):
    port = start_peer(stack, tmp_path) if server == "redis" else node.start().port
    url = node.url if server == "grpc" else f"redis://127.0.0.1:{port}"
    client = stack.enter_context(redis.Redis("127.0.0.1", port, db=2, protocol=2))
    client.set("other", "kept")
    options = ("--writes", 30, "--ttl", "1h", "--depth", 7, "--no-fill")
    report = lapse.json("--url", f"{url}/2", "bench", *SMALL, *options)

    info = client.info("all")
    assert (report["hits"], report["misses"]) == (info["keyspace_hits"], info["keyspace_misses"])
    assert report["sets"] == info["cmdstat_set"]["calls"] - 1
    assert min(report["hits"], report["misses"]) > 0
    assert 250 < report["sets"] < 350
    assert report["hits"] + report["misses"] + report["sets"] == report["requests"] == 1000
    assert report["requests_per_second"] == pytest.approx(1000 / report["seconds"])
    assert 0 < report["p50_ms"] <= report["p99_ms"] <= report["p999_ms"] <= report["max_ms"]
    written = set(client.keys()) - {b"other"}
    assert written <= set(map(key, range(100)))
    for name in written:
        assert client.get(name) == value(int(name[-10:]))
        assert 3000 < client.ttl(name) <= 3600
    assert client.get("other") == b"kept"


@each_protocol
@pytest.mark.parametrize("size", [0, 3, 3_000_000])
def test_every_key_is_written_first_at_any_size(lapse, primary, protocol, size):
    options = ("--keys", 5, "--requests", 12, "--depth", 4, "--connections", 2, "--writes", 50)
    text = lapse.output("--url", url_of(primary, protocol), "bench", *options, "--value-size", size)
    assert re.search(
        r"Requests  12 in .*100.00% hits.*Errors    0\nLatency   p50 ", text, re.DOTALL
    )
    assert primary.run("MGET", *map(key, range(5))) == [value(i, size) for i in range(5)]
    assert primary.run("TTL", key(0)) == -1


def test_memcached_is_loaded_and_its_refusals_are_named(lapse, memcached_url):
    words = ("--url", memcached_url, "--password", "", "bench", *SMALL)
    assert lapse.json(*words, "--no-fill", "--writes", 0)["misses"] == 1000
    report = lapse.json(*words, "--ttl", "1h")
    assert (report["protocol"], report["hits"] + report["sets"]) == ("memcached", 1000)
    large = lapse.run(*words[:5], "--keys", 3, "--connections", 1, "--value-size", 9_000_000)
    assert "3 of 3 requests failed: object too large for cache (3)" in failure(large, 1)


def test_keys_follow_the_distribution_and_the_seed(lapse, primary):
    def drawn(*options):
        primary.run("FLUSHALL")
        words = ("--keys", 1_000_000, "--requests", 2000, "--writes", 100, "--no-fill")
        lapse.json("bench", "--connections", 2, "--prefix", "é \r\n", *words, *options)
        return {int(name.removeprefix("é \r\n".encode())) for name in primary.run("KEYS", "*")}

    assert drawn("--distribution", "sequential") == set(range(2000))
    uniform = drawn()
    assert drawn() == uniform != drawn("--seed", 2)
    assert 900 < sum(number < 500_000 for number in uniform) < 1100
    # Each tenfold range of ranks gets an equal share of the requests: 320 here.
    skewed = drawn("--distribution", "power-law")
    assert set(range(10)) < skewed
    for low in (10_000, 100_000):
        assert 250 < sum(low <= number < 10 * low for number in skewed) < 390


@each_protocol
def test_wrong_values_and_errors_are_counted_and_named(lapse, primary, protocol):
    primary.run("MSET", key(0), value(0), key(1), value(2), key(2), value(2)[:-1])
    primary.run("SADD", key(3), "member")
    options = ("--keys", 5, "--requests", 50, "--distribution", "sequential", "--writes", 0)
    outcome = lapse.run("--json", "-u", url_of(primary, protocol), "bench", "--no-fill", *options)
    message = json.loads(failure(outcome, 1))["error"]["message"]
    assert re.fullmatch(r"30 of 50 .*: WRONGTYPE .* \(10\); wrong value.* \(20\)", message)
    (report,) = outcome.json_lines()
    assert (report["hits"], report["misses"], report["errors"]) == (10, 10, 30)


def test_a_replica_can_only_be_read(lapse, primary, replica):
    words = ("--url", replica.url, "bench", *SMALL)
    assert re.search("READONLY.*--no-fill", failure(lapse.run(*words), 1))
    lapse.json("bench", *SMALL)
    replica.catch_up(primary)
    assert lapse.json(*words, "--no-fill", "--writes", 0)["hits"] == 1000


@each_protocol
def test_a_duration_ends_the_run_and_a_rate_fixes_its_requests(lapse, primary, protocol):
    words = ("-u", url_of(primary, protocol), "bench", "--keys", 10, "--duration", "200ms")
    paced = lapse.json(*words, "--connections", 2, "--rate", 1005)
    assert paced["requests"] == 201
    assert paced["seconds"] >= 0.2
    assert lapse.json(*words, "--connections", 2)["requests"] > 0
    assert lapse.json(*words, "--connections", 1, "--rate", 1)["p50_ms"] is None


def under_way(lapse, node, protocol, *options):
    words = ("--json", "--url", url_of(node, protocol), "bench", "--keys", 10, "--duration", "1m")
    process = lapse.start(*words, "--connections", 1, "--depth", 1, "--rate", 1000, *options)
    wait_until(lambda: node.info()["keyspace_hits"] > 0)
    return process


@each_protocol
def test_ctrl_c_reports_all_the_requests_that_a_stall_held_up(lapse, primary, protocol):
    began = time.monotonic()
    process = under_way(lapse, primary, protocol, "--writes", 0)
    primary.freeze()
    # Most requests must fall due in the stall, however long the run had gone on before it.
    time.sleep(0.3 + 2 * (time.monotonic() - began))
    process.send_signal(signal.SIGINT)
    primary.thaw()
    output, error = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, error) == (-signal.SIGINT, "")
    report = json.loads(output)
    assert report["requests"] == primary.info()["keyspace_hits"] >= 300
    # Timed from when they were sent, only one would be slow.
    assert report["p50_ms"] >= 50


@each_protocol
def test_a_server_that_dies_ends_the_run_with_its_report(lapse, primary, protocol):
    process = under_way(lapse, primary, protocol)
    wait_until(lambda: primary.info()["keyspace_hits"] > 1)
    primary.kill()
    output, error = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 3
    assert json.loads(output)["hits"] > 0
    assert "127.0.0.1" in json.loads(error)["error"]["message"]


def test_a_rate_that_cannot_be_kept_ends_the_run(lapse, primary):
    words = ("--timeout", "2s", "-u", url_of(primary, "resp"), "bench", "--no-fill")
    outcome = lapse.run(*words, "--connections", 1, "--depth", 1, "--rate", 1_000_000_000)
    assert "the rate may be too high" in failure(outcome, 3)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"+OK\r\n", "another kind of request"),
        (b":1\r\n", "answers no GET or SET"),
        (b"$1\r\nlonger\r\n", "answers no GET or SET"),
        (b"$-1\r\n$-1\r\n", "unasked"),
    ],
)
def test_a_reply_that_does_not_fit_is_a_failure(lapse, stack, answer, cause):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(PATIENCE_S)

    def serve():
        with listener.accept()[0] as connection:
            for reply in (b"+PONG\r\n", answer):
                connection.recv(1000)
                connection.sendall(reply)
            connection.recv(1000)

    thread = threading.Thread(target=serve)
    thread.start()
    stack.callback(thread.join)
    words = ("-u", f"redis://127.0.0.1:{listener.getsockname()[1]}", "bench", "--no-fill")
    outcome = lapse.run(*words, "--connections", 1, "--requests", 1, "--writes", 0)
    assert cause in failure(outcome, 1)


@each_protocol
def test_a_password_is_given_in_the_usual_ways(lapse, node, protocol):
    url = url_of(node.start("--requirepass", "hunter2"), protocol)
    assert "LAPSE_PASSWORD" in failure(lapse.run("-u", url, "bench", *SMALL), 4)
    wrong = url.replace("//", "//:hunter3@")
    error = failure(lapse.run("-u", wrong, "bench", *SMALL, LAPSE_PASSWORD="hunter2"), 4)
    assert "WRONGPASS" in error
    assert "hunter" not in error
    assert lapse.json("-u", wrong, "-a", "hunter2", "bench", *SMALL)["errors"] == 0
    assert lapse.json("-u", url, "bench", *SMALL, LAPSE_PASSWORD="hunter2")["errors"] == 0


@each_protocol
def test_tls_checks_the_server_and_shows_it_a_certificate(lapse, node, stack, authority, protocol):
    port = reserve_ports(stack)
    node.start("--tls-port", port, *authority.node_flags(mutual=True))
    url = node.url if protocol == "grpc" else f"redis://127.0.0.1:{port}"
    words = ("-u", url, "bench", "--keys", 9, "--requests", 99, "--connections", 2)
    trust = ("--tls-ca", authority.ca)
    identity = ("--tls-cert", authority.cert, "--tls-key", authority.key)
    report = lapse.json(*words, *trust, *identity, "--value-size", 1_000_000, "--writes", 50)
    assert report["hits"] + report["sets"] == 99
    assert "certificate" in failure(lapse.run(*words, "--tls"), 4)
    assert "TLS" in failure(lapse.run(*words), 3 if protocol == "grpc" else 1)


def test_a_port_with_no_server_or_another_protocol_is_named(lapse, node):
    for protocol in ("grpc", "resp"):
        assert "cannot reach" in failure(lapse.run("-u", url_of(node, protocol), "bench"), 3)
    node.start()
    assert "this protocol" in failure(lapse.run("-u", f"redis://{node.address}", "bench"), 3)
    assert "this protocol" in failure(
        lapse.run("-u", f"memcached://127.0.0.1:{node.port}", "bench"), 3
    )
    assert "grpc-port" in failure(lapse.run("-u", f"127.0.0.1:{node.port}", "bench"), 3)


def test_bad_options_are_named_before_anything_is_sent(lapse, primary):
    address = f"127.0.0.1:{primary.port}"
    for words, cause in [
        (["--keys", 0], "--keys"),
        (["--writes", 101], "from 0 to 100"),
        (["--rate", "fast"], "--rate"),
        (["--ttl", "soon"], "--ttl"),
        (["--distribution", "zipf"], "power-law"),
        (["--requests", 1, "--duration", "1s"], "excludes"),
        (["--prefix", ""], "--prefix"),
        (["--value-size", 100_000_000], "1 GiB"),
        (["-u", f"http://{address}"], "redis[s]://"),
        (["-u", "redis://127.0.0.1:0"], "bad URL: the port"),
        (["-u", f"redis://{address}", "--tls-ca", "missing.crt"], "as --tls-ca"),
        (["-u", f"memcached://{address}", "--prefix", "a b"], "no blank"),
        (["-u", f"memcached://{address}/1"], "no databases"),
        (["-u", f"memcached://:secret@{address}"], "password cannot be sent"),
    ]:
        assert cause in failure(lapse.run("bench", *words), 2), words
    assert primary.run("DBSIZE") == 0
    assert "OVERWRITES" in lapse.output("bench", "--help")
