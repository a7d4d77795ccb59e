"""What arrives, and what is reported as left behind."""

import math
import subprocess
import time

import pexpect
import pytest

from harness.paths import LAPSE
from harness.waiting import wait_until
from importing.sources import REDIS_8, VALKEY_9, contents, every_server, fill

KINDS = ["string", "hash", "list", "set", "zset"]
MIB = 1 << 20
FAR_OFF_MS = 4_102_444_800_123


def skips(outcome):
    """The reason for each key that a run with --json left behind."""
    lines = outcome.json_lines()
    return {line["key"]: line["reason"] for line in lines if line["event"] == "skipped"}


@every_server
def test_every_type_and_deadline_of_every_database_arrives(lapse, primary, new_source, program):
    source = new_source().start(program=program)
    for database in (0, 3, 15):
        old = source.redis(db=database)
        for kind in KINDS:
            for count in (1, 600):
                fill(old, kind, f"{kind} {count}", count)
                fill(old, kind, f"{kind} {count} due", count)
                old.pexpireat(f"{kind} {count} due", FAR_OFF_MS + database)
        old.mset({b"": b"", bytes(range(256)): bytes(range(256)), b"*1\r\n$4\r\n": 12})
        old.zadd("scores", {"low": -math.inf, "high": math.inf, "tiny": 5e-324, "odd": 0.1 + 0.2})
        old.sadd("numbers", 1, -2, 3)
        old.hset("empties", "", "")
        old.rpush("repeats", "", "a", "", "a")
        old.set("last", 1, pxat=2**63 - 1)
    source.redis().mset({f"key:{i}": i for i in range(2500)})
    changes = source.redis().info()["rdb_changes_since_last_save"]

    assert lapse.output("import", source.url) == "Copied 2584 keys\n"
    for database in (0, 3, 15):
        assert contents(primary.redis(db=database)) == contents(source.redis(db=database))
    assert source.redis().info()["rdb_changes_since_last_save"] == changes


@pytest.mark.release_only
@every_server
def test_values_larger_than_a_message_arrive_whole(lapse, node, new_source, program):
    node.start("--grpc-max-message-size", "2mb", "--appendonly", "no")
    source = new_source().start(program=program)
    old = source.redis()
    for kind in KINDS:
        fill(old, kind, f"{kind} read at once", 3 * 1024, 1024)
        fill(old, kind, f"{kind} read in pieces", 6 * 1024, 1024)
    fill(old, "list", "many small", 100_001, 1)
    for key in old.keys("*[st]*t*"):
        old.pexpireat(key, FAR_OFF_MS)

    assert lapse.output("import", source.url) == "Copied 11 keys\n"
    assert contents(node.redis()) == contents(old)


@pytest.mark.release_only
@pytest.mark.parametrize("shape", ["string", "set", "list that starts small"])
def test_memory_does_not_follow_the_size_of_a_value(lapse, node, source, tmp_path, shape):
    node.start("--appendonly", "no")
    old = source.redis()
    if shape == "string":
        old.setrange("huge", 200 * MIB - 1, "x")
    elif shape == "set":
        for _ in range(10):
            fill(old, "set", "huge", 5 * 1024, 4096)
    else:
        # The source estimates a list's size from its start.
        fill(old, "list", "huge", 20_000)
        for _ in range(10):
            fill(old, "list", "huge", 20, MIB)
    peak = tmp_path / "peak"
    command = ["time", "-f%M", "-o", peak, LAPSE, "--timeout", "1m", "import", source.url]
    subprocess.run(command, env=lapse.env, check=True)

    assert int(peak.read_text()) * 1024 < 100 * MIB
    count = {"string": "STRLEN", "set": "SCARD"}.get(shape, "LLEN")
    assert node.run(count, "huge") == old.execute_command(count, "huge")


def test_a_key_that_the_node_has_is_kept_unless_it_is_to_be_replaced(lapse, primary, source):
    old, new = source.redis(), primary.redis()
    for kind in KINDS:
        fill(old, kind, kind, 3)
        new.hset(kind, "newer", 1)
        new.pexpireat(kind, FAR_OFF_MS)
    new.set("own", 1)
    before = contents(new)
    old.set("missing", 1)

    assert lapse.output("import", source.url).startswith("Copied 1 key\nKept 5 keys")
    assert contents(new) == before | {b"missing": (b"string", b"1", -1)}
    assert lapse.output("import", source.url).startswith("Copied 0 keys\nKept 6 keys")
    for _ in range(2):
        assert lapse.output("import", "--replace", source.url) == "Copied 6 keys\n"
        assert contents(new) == contents(old) | {b"own": before[b"own"]}


def test_a_database_may_be_named_at_either_end(lapse, primary, source):
    source.redis(db=0).set("zero", 0)
    source.redis(db=3).set("three", 3)
    lapse.output("import", f"{source.url}/3")
    lapse.output("import", f"{source.url}/3", "--database", 0)
    lapse.output("--url", f"{primary.url}/7", "import", f"{source.url}/0")
    for words, cause in [
        ((source.url, "-n", 1), "would be mixed"),
        ((f"{source.url}/16",), "DB index is out of range"),
        ((f"{source.url}/3", "-n", 16), "no database 16"),
    ]:
        outcome = lapse.run("import", *words)
        assert (outcome.code, outcome.out) == (1, b"")
        assert cause in outcome.error
    held = {n: keys for n in range(16) if (keys := primary.redis(db=n).keys())}
    assert held == {0: [b"three"], 3: [b"three"], 7: [b"zero"]}


def test_a_source_that_tells_only_the_time_left_gives_the_deadline_too(lapse, primary, new_source):
    hidden = ("--rename-command", "PEXPIRETIME", "", "--rename-command", "MEMORY", "")
    source = new_source().start(*hidden)
    source.redis().set("due", 1, pxat=FAR_OFF_MS)
    source.redis().sadd("lasting", 1)
    began = time.monotonic()
    lapse.output("import", source.url)
    took_ms = (time.monotonic() - began) * 1000
    assert FAR_OFF_MS - took_ms <= primary.run("PEXPIRETIME", "due") <= FAR_OFF_MS
    assert primary.run("PEXPIRETIME", "lasting") == -1


MODULE = """
int RedisModule_OnLoad(void **context) {
  int (*find)(const char *, void *) = context[0];
  void (*name)(void *, const char *, int, int);
  void *(*new_type)(void *, const char *, int, void *);
  void *(*new_string)(void *, const char *, long);
  void *(*open_key)(void *, void *, int);
  int (*set_value)(void *, void *, void *);
  void (*close_key)(void *);
  static long methods[32] = {1};
  find("RedisModule_SetModuleAttribs", &name);
  find("RedisModule_CreateDataType", &new_type);
  find("RedisModule_CreateString", &new_string);
  find("RedisModule_OpenKey", &open_key);
  find("RedisModule_ModuleTypeSetValue", &set_value);
  find("RedisModule_CloseKey", &close_key);
  name(context, "gadgets", 1, 1);
  void *key = open_key(context, new_string(context, "gadget", 6), 3);
  set_value(key, new_type(context, "GadgetBox", 0, methods), methods);
  close_key(key);
  return 0;
}
"""


def test_what_lapse_lacks_is_reported_and_the_rest_is_copied(lapse, node, new_source, tmp_path):
    module = tmp_path / "gadgets.so"
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", module]
    subprocess.run(build, input=MODULE, text=True, check=True)
    source = new_source().start("--enable-module-command", "yes")
    node.start("--databases", 2)
    old = source.redis()
    old.module_load(str(module))
    for i in range(12):
        old.xadd(f"events \x1b[{i}m", {"a": 1})
    source.redis(db=1).set("plain", 1)
    source.redis(db=2).mset({"a": 1, "b": 2})

    outcome = lapse.run("import", source.url)
    assert (outcome.code, outcome.error.splitlines()[-1]) == (1, "lapse: skipped 15 keys")
    lines = outcome.out.decode().splitlines()
    assert lines[:2] == ["Copied 1 key", "Skipped 12 keys: streams cannot be imported"]
    assert all(line.startswith(r'  db 0 "events \x1b[') for line in lines[2:12])
    assert lines[12:] == [
        "  and 2 more, which --json lists",
        "Skipped 1 key: Lapse has no modules",
        '  db 0 "gadget": GadgetBox',
        "Skipped 2 keys: the node lacks the database; raise its option `databases`",
        "  db 2: 2 keys",
    ]
    assert (node.redis(db=0).keys(), node.redis(db=1).keys()) == ([], [b"plain"])

    old.xadd(b"\xff", {"a": 1})
    events = lapse.run("--json", "import", source.url).json_lines()
    skipped = {"event": "skipped", "database": 0, "detail": None}
    assert skipped | {"reason": "stream", "key": {"base64": "/w=="}} in events
    assert skipped | {"reason": "module-type", "key": "gadget", "detail": "GadgetBox"} in events
    assert {"event": "skipped", "reason": "no-database", "database": 2, "keys": 2} in events
    assert sum(event.get("reason") == "stream" for event in events) == 13
    assert events[-1] == {
        "event": "summary",
        "complete": True,
        "expected_keys": 17,
        "copied": 0,
        "kept": 1,
        "gone": 0,
        "skipped": 16,
        "evicted": 0,
        "clock_ahead_ms": 0,
    }


@pytest.mark.parametrize("program", [REDIS_8, VALKEY_9], ids=["redis-8", "valkey-9"])
def test_a_hash_whose_field_has_a_deadline_is_not_made_to_last(lapse, primary, new_source, program):
    source = new_source().start(program=program)
    old = source.redis()
    for key, count in [("plain", 3), ("small", 3), ("large", 5000)]:
        fill(old, "hash", key, count, 1024)
    old.hexpire("small", 9999, "1")
    old.hexpire("large", 9999, "1")
    outcome = lapse.run("--json", "import", source.url)
    assert outcome.code == 1
    assert skips(outcome) == {"small": "field-deadlines", "large": "field-deadlines"}
    assert primary.run("KEYS", "*") == [b"plain"]


@pytest.mark.release_only
def test_a_value_past_a_limit_of_the_node_is_skipped_alone(lapse, node, source):
    limits = ("--grpc-max-message-size", "2mb", "--proto-max-bulk-len", "1mb", "--maxmemory", "5mb")
    node.start(*limits)
    old = source.redis()
    old.set("long string", b"x" * (MIB + 1))
    old.rpush("long item", "first", b"x" * (3 * MIB), "last")
    old.set(b"k" * (3 * MIB), "long key")
    fill(old, "set", "large set", 8 * 1024, 1024)
    old.set("fits", 1)
    outcome = lapse.run("--json", "import", source.url)
    assert outcome.code == 1
    assert {key[:11]: reason for key, reason in skips(outcome).items()} == {
        "long string": "refused",
        "long item": "refused",
        "k" * 11: "refused",
        "large set": "no-room",
    }
    assert b"proto-max-bulk-len" in outcome.out
    assert b"grpc-max-message-size" in outcome.out
    assert node.run("KEYS", "*") == [b"fits"]


def test_a_full_node_stops_the_import_which_goes_on_once_there_is_room(lapse, node, source):
    node.start("--maxmemory", "1mb")
    old = source.redis()
    for i in range(1500):
        fill(old, KINDS[i % 5], f"key:{i}", 2, 1024)
    outcome = lapse.run("import", source.url)
    assert outcome.code == 1
    assert "the node is full; raise its maxmemory" in outcome.error
    assert b"the node had no room" in outcome.out
    assert b"\nStopped after " in outcome.out
    wanted, partial = contents(old), contents(node.redis())
    assert outcome.out.startswith(b"Copied %d keys\n" % len(partial))
    assert partial
    assert all(wanted[key] == value for key, value in partial.items())

    node.run("CONFIG", "SET", "maxmemory", 0)
    lapse.output("import", source.url)
    assert contents(node.redis()) == wanted


def test_a_node_that_evicts_what_it_is_given_is_a_failure(lapse, node, source):
    node.start("--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru")
    source.redis().mset({f"key:{i}": b"x" * 1024 for i in range(2000)})
    outcome = lapse.run("import", source.url)
    assert outcome.code == 1
    assert f"the node evicted {node.info()['evicted_keys']} keys" in outcome.error


@every_server
def test_a_node_of_a_cluster_is_copied_only_when_asked(lapse, primary, new_source, program):
    source = new_source()
    source.start("--cluster-enabled", "yes", "--cluster-port", source.spare_port, program=program)
    old = source.redis()
    old.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: old.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
    for kind in KINDS:
        fill(old, kind, kind, 3)
    outcome = lapse.run("import", source.url)
    assert (outcome.code, primary.run("DBSIZE")) == (1, 0)
    assert "cluster mode" in outcome.error
    lapse.output("import", "--shard", source.url)
    assert contents(primary.redis()) == contents(old)


@pytest.mark.release_only
def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(lapse, primary, source):
    assert lapse.output("import", source.url) == "Copied 0 keys\n"
    source.redis().mset({f"key:{i}": i for i in range(2500)})
    terminal = lapse.on_terminal("import", source.url)
    terminal.expect(r"\[=+ +\]  4\d%")
    terminal.expect("Copied 2500 keys")
    terminal.expect(pexpect.EOF)
    assert lapse.run("import", source.url).error.count(" of about 2500 keys\n") == 2
    outcome = lapse.run("--json", "import", source.url)
    assert [line["event"] for line in outcome.json_lines()] == ["progress", "progress", "summary"]
    assert outcome.error == ""
