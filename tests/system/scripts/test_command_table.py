import re
import subprocess

import pytest

pytestmark = pytest.mark.release_only


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_reads_every_command(primary, protocol):
    client = primary.redis(protocol=protocol)
    commands = client.command()
    assert len(commands) == client.command_count() == len(client.command_list())
    assert set(commands["set"]["flags"]) == {"write", "denyoom"}
    assert "readonly" not in commands["eval"]["flags"]
    assert set(client.command_list(pattern="EVAL*o")) == {b"eval_ro", b"evalsha_ro"}
    assert b"setbit" in client.command_list(category="bitmap")


def test_arity_keys_and_writes_are_rediss(primary, real_redis):
    def essentials(entry):
        places = [entry[name] for name in ("first_key_pos", "last_key_pos", "step_count")]
        return places, {"write", "movablekeys"} & set(entry["flags"]), entry["arity"]

    ours, theirs = primary.redis().command(), real_redis.client().command()
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 150
    differing = {name for name in shared if essentials(ours[name]) != essentials(theirs[name])}
    # Redis 7.0 has fewer forms of the ranks, and lists a subcommand's key under the subcommand.
    assert differing == {"zrank", "zrevrank", "object", "memory", "replicaof", "slaveof"}


def test_getkeys_finds_the_keys_that_redis_finds(lapse, real_redis):
    for line in [
        "get a",
        "set a",
        "ping a",
        "nonsense a",
        "mset a 1 b 2",
        "del a b c",
        "rename a b",
        "bitop and a b c",
        "object encoding a",
        "zunionstore a 2 b c weights 1 2",
        "zunion 3 a b",
        "lmpop 2 a b left",
        "eval text 2 a b c",
        "evalsha_ro text 0 a",
    ]:
        words = ["COMMAND", "GETKEYS", *line.split()]
        assert lapse(*words) == real_redis(*words), line


def test_unknown_names_are_nil_or_left_out_and_their_number_is_limited(lapse):
    assert lapse("COMMAND", "INFO", "nonsense") == b"*1\r\n$-1\r\n"
    assert lapse("COMMAND", "DOCS", "nonsense") == b"*0\r\n"
    assert b"at most 1024 names" in lapse("COMMAND", "DOCS", *["set"] * 1025)


def test_redis_cli_builds_its_help_from_the_docs(primary):
    expected = {
        "get": "GET key",
        "hset": "HSET key field value [field value ...]",
        "getex": "GETEX key [EX s|PX ms|EXAT unix-s|PXAT unix-ms|PERSIST]",
        "lmove": "LMOVE source target LEFT|RIGHT LEFT|RIGHT",
        "lapse.after": "LAPSE.AFTER token|NONE",
    }
    for name, usage in expected.items():
        command = ["redis-cli", "-p", str(primary.port), "help", name]
        shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert usage in re.sub(r"\x1b\[\d+m", "", shown)
