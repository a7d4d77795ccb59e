import re
import subprocess

import pytest
import redis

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
    with_subcommands = {"object", "memory", "xgroup", "xinfo"}
    assert differing == {"zrank", "zrevrank", "replicaof", "slaveof", *with_subcommands}


def described(client):
    """COMMAND's entries by name, with subcommands in the place of a command that has some."""
    client.response_callbacks.clear()
    entries = client.execute_command("COMMAND")
    return {each[0].decode(): each for entry in entries for each in entry[9] or [entry]}


@pytest.fixture
def both_tables(primary, real_redis):
    """Lapse's entry and Redis's, for each command or subcommand that both have."""
    ours, theirs = described(primary.redis()), described(real_redis.client())
    shared = {name: (ours[name], theirs[name]) for name in ours.keys() & theirs.keys()}
    assert len(shared) > 190
    assert {"client|kill", "object|encoding", "eval"} < shared.keys()
    return shared


def test_categories_are_rediss(both_tables):
    ours = {name: set(entry[6]) for name, (entry, _) in both_tables.items()}
    assert ours == {name: set(entry[6]) for name, (_, entry) in both_tables.items()}


def test_each_key_is_read_or_written_as_in_redis(both_tables, primary, real_redis):
    def keys_of(client, words):
        client.response_callbacks.clear()
        try:
            keys = client.execute_command("COMMAND", "GETKEYS", *words)
        except redis.ResponseError as error:
            return str(error)
        flagged = client.execute_command("COMMAND", "GETKEYSANDFLAGS", *words)
        return keys, [(key, b"RO" in flags) for key, flags in flagged]

    lapse, reference = primary.redis(), real_redis.client()
    ours, theirs = {}, {}
    for name, (_, entry) in both_tables.items():
        arity, words = entry[1], name.split("|")
        # Each argument is a number of its own, and the early ones can stand as `numkeys`.
        # Redis 7.0's GETKEYS wants at least one.
        words += map(str, range(len(words), max(arity, 2) if arity > 0 else 4 - arity))
        ours[name], theirs[name] = keys_of(lapse, words), keys_of(reference, words)
    assert ours["zunionstore"][1] == [(b"1", False), (b"3", True), (b"4", True)]
    # Lapse takes it for a read, which a replica and a read-only script may make.
    assert ours.pop("pfcount")[0] == theirs.pop("pfcount")[0]
    assert ours == theirs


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
        "zunion -1 a b",
        "zunionstore a 3 b c",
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
