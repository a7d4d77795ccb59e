"""hiredis, and redis-cli and redis-benchmark: Debian's, and each newer peer's that is there."""

import csv
import re
import subprocess
from pathlib import Path

import pexpect
import pytest

from harness.paths import ROOT
from harness.raw import encode
from harness.waiting import PATIENCE_S

pytestmark = pytest.mark.release_only

PEERS = [ROOT / "build/peers" / name / "bin" for name in ("redis", "valkey")]
HOMES = {"debian": Path("/usr/bin")} | {home.parent.name: home for home in PEERS if home.exists()}


@pytest.fixture(params=HOMES)
def home(request):
    return HOMES[request.param]


def output_of(*command, given=None):
    words = [str(word) for word in command]
    outcome = subprocess.run(
        words, input=given, capture_output=True, timeout=PATIENCE_S, check=False
    )
    assert (outcome.returncode, outcome.stderr) == (0, b""), outcome.stdout
    return outcome.stdout.decode()


@pytest.fixture
def cli(home, primary):
    return lambda *words, **given: output_of(
        home / "redis-cli", "-p", primary.port, *words, **given
    )


@pytest.fixture
def terminal(home, primary, stack, tmp_path):
    def spawn(*words):
        env = {"TERM": "dumb", "HOME": str(tmp_path)}
        command = str(home / "redis-cli"), ["-p", str(primary.port), *words]
        return stack.enter_context(pexpect.spawn(*command, timeout=PATIENCE_S, env=env))

    return spawn


def test_pipe_loads_keys_and_scan_lists_them(cli):
    keys = [f"user:{number}" for number in range(5000)]
    requests = b"".join(encode(b"SET", key.encode(), b"v") for key in keys) + b"SET inline v\r\n"
    assert "errors: 0, replies: 5001" in cli("--pipe", given=requests)
    assert sorted(cli("--scan").split()) == sorted([*keys, "inline"])
    assert cli("--scan", "--pattern", "in*") == "inline\n"


def test_bigkeys_and_memkeys_find_the_largest_of_each_type(cli):
    data = "MSET small x text xxxx;RPUSH list a b c;SADD set a b;HSET hash f v;ZADD zset 1 a 2 b"
    cli(given=data.replace(";", "\n").encode())
    biggest = r"""Biggest +(\w+) found ['"]+(\w+)['"]+ has (\d+)"""
    assert set(re.findall(biggest, cli("--bigkeys"))) == {
        ("string", "text", "4"),
        ("list", "list", "3"),
        ("set", "set", "2"),
        ("hash", "hash", "1"),
        ("zset", "zset", "2"),
    }
    assert ("list", "list", cli("MEMORY", "USAGE", "list").strip()) in re.findall(
        biggest, cli("--memkeys")
    )


def test_stat_follows_the_node(terminal, primary):
    screen = terminal("--stat", "-i", "0.05")
    screen.expect(r"\n0 +[\d.]+[BKM] +1 +0 +\d+ \(\+\d+\) +\d+")
    primary.run("MSET", "a", 1, "b", 2)
    screen.expect(r"\n2 +[\d.]+[BKM] ")


@pytest.mark.parametrize("flags", [[], ["-3"]], ids=["resp2", "resp3"])
def test_the_prompt_runs_commands_and_subscribes(terminal, primary, flags):
    screen = terminal(*flags)
    for line, answer in [("hset h f v", "(integer) 1"), ("hgetall h", '"v"'), ("subscribe a", "1")]:
        screen.expect_exact(f"127.0.0.1:{primary.port}> ")
        screen.sendline(line)
        screen.expect_exact(answer)
    assert primary.run("PUBLISH", "a", "heard") == 1
    screen.expect_exact('"heard"')


def test_benchmark_runs_each_test_but_those_of_streams_and_functions(home, primary):
    tests = "ping,set,get,incr,lpush,rpush,lpop,rpop,sadd,hset,spop,zadd,zpopmin,lrange_100,mset"
    flags = ["-p", primary.port, "-n", 200, "--csv", "-t", tests]
    rows = list(csv.DictReader(output_of(home / "redis-benchmark", *flags).splitlines()))
    assert {row["test"].split()[0].lower() for row in rows} == {
        *tests.split(",")[1:],
        *("ping_inline", "ping_mbulk"),
    }
    assert int(primary.run("GET", "counter:__rand_int__")) == 200
    assert primary.info()["total_error_replies"] == 0


def test_a_c_program_on_hiredis_pipelines_and_subscribes(primary, tmp_path):
    source, program = Path(__file__).with_name("hiredis_client.c"), tmp_path / "client"
    output_of("cc", "-Wall", "-Wextra", "-Werror", source, "-lhiredis", "-o", program)
    assert [line.strip() for line in output_of(program, primary.port).splitlines()] == [
        "subscribe news 1",
        "OK",
        "4",
        "ERR value is not an integer or out of range",
        "OK",
        *["QUEUED"] * 3,
        "1 a 1.5 1",
        "nil",
        "message news hi",
    ]
