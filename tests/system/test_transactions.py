"""MULTI, WATCH and SWAPDB over RESP. tests/node has the cases that need a manual clock."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from harness import rpc
from harness.paths import LAPSED
from harness.talk import Talk
from harness.waiting import wait_until

ABORTED = "-EXECABORT Transaction discarded because of previous errors."
CHANGED = "*-1"
MEGABYTE = 1 << 20


class Wire(Talk):
    """Takes each command as a line. A call sends several, and gives the last reply."""

    def __init__(self, stack, node):
        super().__init__(stack, node.port)

    def all(self, *lines):
        self.send(*lines)
        return [self.read() for _ in lines]

    def __call__(self, *lines):
        return self.all(*lines)[-1]

    def transact(self, *lines):
        return self("MULTI", *lines, "EXEC")


@pytest.fixture
def wire(stack, primary):
    return Wire(stack, primary)


def dump_log(node):
    lines = subprocess.check_output([LAPSED, "--dump-log", node.dir], text=True).splitlines()
    return [line.split(" ", 2)[2] for line in lines if not line.startswith("#")]


def test_commands_are_queued_and_then_run_as_one_group(primary, wire):
    assert wire.all("MULTI", "SET a 1", "SELECT 1", "INCR a") == ["+OK", *["+QUEUED"] * 3]
    assert primary.run("GET", "a") is None
    assert wire.all("EXEC", "GET a") == [["+OK", "+OK", 1], "1"]
    assert dump_log(primary) == ['SET db=0 "a" "1"', '+ SET db=1 "a" "1"']
    stats = primary.run("INFO", "commandstats")
    assert [stats[f"cmdstat_{name}"]["calls"] for name in ("multi", "set", "exec")] == [1, 1, 1]
    assert wire.transact() == []
    assert wire("MULTI", "SET b 1", "DISCARD", "GET b") == "$-1"
    assert wire.all("EXEC", "DISCARD") == ["-ERR EXEC without MULTI", "-ERR DISCARD without MULTI"]


def test_a_fault_at_run_time_is_an_item_and_one_at_queueing_aborts(wire):
    assert wire.transact("SET a x", "INCR a", "MSET b 1 c", "GET a") == [
        "+OK",
        "-ERR value is not an integer or out of range",
        "-ERR wrong number of arguments for 'mset' command",
        "x",
    ]
    for bad in (
        "NOPE",
        "GET",
        "MULTI",
        "WATCH a",
        "SAVE",
        "SHUTDOWN",
        "DISCARD x",
        "FUNCTION LIST",
    ):
        replies = wire.all("MULTI", "DEL a", bad, "DEL a", "EXEC", "GET a")
        assert replies[2].startswith("-ERR ")
        assert replies[3:] == ["+QUEUED", ABORTED, "x"]
    assert wire("MULTI", "DEL a", "EXEC now").startswith("-EXECABORT")
    assert wire("GET a") == "x"


def test_a_connection_that_closes_leaves_nothing_behind(stack, primary):
    wire = Wire(stack, primary)
    wire("WATCH a", "MULTI", "SET a " + "v" * MEGABYTE)
    assert primary.info()["mem_clients_normal"] >= MEGABYTE
    assert wire("QUIT") == "+OK"
    wait_until(lambda: primary.info()["mem_clients_normal"] < MEGABYTE / 2)
    assert primary.run("SET", "a", 1, "GET") is None


def test_no_reader_sees_half_of_one_on_either_node(primary, replica):
    keys = [f"account:{number}" for number in range(20)]
    primary.redis().mset(dict.fromkeys(keys, 0))
    replica.catch_up(primary)

    def transfer(client):
        for turn in range(300):
            pipe = client.pipeline()
            pipe.decrby(keys[turn % 20], 7).incrby(keys[(turn * 3 + 1) % 20], 7).execute()

    readers = primary.redis(), replica.redis()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(transfer, primary.redis()) for _ in range(2)]
        sums = set()
        while not sums or not all(writer.done() for writer in writers):
            for reader in readers:
                pipe = reader.pipeline()
                for key in keys:
                    pipe.get(key)
                sums.add(sum(map(int, pipe.execute())))
        for writer in writers:
            writer.result()
    assert sums == {0}


def test_a_replica_applies_it_in_one_step(primary, replica, wire):
    replica.call("AdminService/PauseReplica")
    wire.transact("SET a 1", "SET b 1")
    wire("SET c 1")
    wait_until(lambda: replica.info()["slave_read_repl_offset"] == 3)
    replica.call("AdminService/StepReplica")
    assert replica.run("MGET", "a", "b", "c") == [b"1", b"1", None]


def test_commands_on_all_keys_run_inside_one(wire):
    replies = wire.transact("SET a 1", "SWAPDB 0 1", "DBSIZE", "SET b 1", "FLUSHALL", "SET c 1")
    assert replies == ["+OK", "+OK", 0, "+OK", "+OK", "+OK"]
    assert wire.transact("KEYS *", "SELECT 1", "DBSIZE") == [["c"], "+OK", 0]


def test_a_reply_has_the_connections_protocol(wire):
    wire("HELLO 3", "HSET h a 1", "ZADD z 1.5 a")
    assert wire.transact("HGETALL h", "ZSCORE z a", "GET none") == [["%", "a", "1"], ",1.5", None]
    assert wire("WATCH h", "DEL h", "MULTI", "EXEC") is None


@pytest.mark.parametrize(
    "group",
    [
        ["MULTI", "SET b 1", "SET c 1", "EXEC"],
        ["EVAL redis.call('set','b',1)redis.call('set','c',1) 0"],
    ],
    ids=["exec", "script"],
)
def test_torn_group(primary, wire, group):
    wire("CONFIG SET appendfsync no")  # Only what is not synced can be torn.
    wire("SET a 1")
    assert wire(*group, "EXISTS b c") == 2
    primary.kill()
    (log,) = primary.dir.glob("log-*")
    log.write_bytes(log.read_bytes()[:-3])
    primary.restart().run("SET", "d", 1)
    primary.restart(signal.SIGKILL)
    assert primary.run("MGET", "a", "b", "c", "d") == [b"1", None, None, b"1"]


def test_watch_sees_each_kind_of_change_and_nothing_else(stack, primary, wire):
    other = Wire(stack, primary)
    cases = [
        ("SET k 1", ["SET k 1"], True),
        ("SET k 1", ["EXPIRE k 100"], True),
        ("SET k 1", ["DEL k"], True),
        ("SET k 1", ["RENAME k j"], True),
        ("SET k 1", ["FLUSHDB"], True),
        ("SET k 1", ["FLUSHALL"], True),
        ("SET k 1", ["SWAPDB 0 1"], True),
        ("SET k 1", ["SWAPDB 0 1", "SWAPDB 1 0"], True),
        ("HSET k f 1", ["HSET k f 1"], True),
        ("RPUSH k a b", ["LPOP k"], True),
        ("PING", ["SET k 1", "DEL k"], True),
        ("PING", ["SELECT 1", "SET k 1", "SWAPDB 0 1"], True),
        ("SET k 1", ["GET k", "SET k 2 NX", "SET j 1", "INCRBY k x", "SWAPDB 0 0"], False),
        ("SET k 1", ["SELECT 1", "SET k 1", "FLUSHDB", "SWAPDB 1 2"], False),
        ("SADD k a", ["SADD k a", "SREM k b"], False),
        ("PING", ["DEL k", "FLUSHALL", "SWAPDB 0 1"], False),
    ]
    for before, changes, aborts in cases:
        other("SELECT 0", "FLUSHALL", before)
        wire("WATCH unrelated k k")
        other(*changes)
        wire("WATCH k")  # Watching again forgets nothing.
        assert wire.transact("SET ran 1") == (CHANGED if aborts else ["+OK"]), changes
        assert wire("EXISTS ran") == (0 if aborts else 1)


def test_watch_sees_eviction(new_node, stack):
    node = new_node().start("--maxmemory-policy", "allkeys-random")
    wire = Wire(stack, node)
    wire("SET k 1", "WATCH k", "CONFIG SET maxmemory 1")
    wait_until(lambda: node.info()["evicted_keys"])
    assert wire.transact("PING") == CHANGED


def test_exec_discard_and_unwatch_end_the_watches(wire):
    for ending in (
        ["UNWATCH"],
        ["RESET"],
        ["MULTI", "DISCARD"],
        ["MULTI", "EXEC"],
        ["MULTI", "NOPE", "EXEC"],
    ):
        wire("WATCH k", *ending, "SET k 1")
        assert wire.transact("PING") == ["+PONG"], ending
    assert wire("WATCH k", "SET k 2", "MULTI", "UNWATCH", "EXEC") == CHANGED


def test_commands_about_the_node_run_last_and_answer_in_their_place(replica, wire):
    wire("SET first 1", "WAIT 1 0")
    *replies, token = wire.transact(
        "INFO keyspace", "SET a 1", "CONFIG SET hz 20", "CONFIG GET hz", "DBSIZE", "WAIT 5 0",
        "LAPSE.POSITION",
    )  # fmt: skip
    assert "db0:keys=2" in replies[0]
    assert replies[1:] == ["+OK", "+OK", ["hz", "20"], 2, 1]
    assert token == wire("LAPSE.POSITION")
    assert wire("WAIT 1 0") == 1
    assert replica.run("GET", "a") == b"1"


def test_a_replica_is_promoted_inside_one_as_sentinel_does_it(stack, new_node, primary, tmp_path):
    config = tmp_path / "lapse.conf"
    config.write_text(f"replicaof 127.0.0.1 {primary.port}\n")
    replica = new_node().start(config)
    replica.catch_up(primary)
    wire = Wire(stack, replica)
    *replies, role = wire.transact("REPLICAOF NO ONE", "GET a", "CONFIG REWRITE", "ROLE")
    assert (replies, role[0]) == (["+OK", "$-1", "+OK"], "master")
    assert str(primary.port) not in config.read_text().replace(str(replica.port), "")
    assert wire("INCR n") == 1


def test_a_write_is_refused_when_queued_or_else_by_exec(stack, new_node, primary, replica, wire):
    replies = Wire(stack, replica).all("MULTI", "GET a", "SET a 1", "EXEC")
    assert [reply.split()[0] for reply in replies] == ["+OK", "+QUEUED", "-READONLY", "-EXECABORT"]

    wire("SET a 1", "CONFIG SET maxmemory 1")
    assert wire.all("MULTI", "SET b 1", "EXEC")[1].startswith("-OOM")
    assert wire.transact("GET a", "EXPIRE a 1000") == ["1", 1]
    wire("CONFIG SET maxmemory 0")

    other = new_node().start()
    for change, undo, error in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"),
        ("CONFIG SET min-replicas-to-write 2", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"),
        (f"REPLICAOF 127.0.0.1 {other.port}", "PING", "READONLY"),
    ]:
        wire("MULTI", "DEL a", "SET b 1")
        primary.run(*change.split())
        assert wire("EXEC").startswith(f"-EXECABORT Transaction discarded because of: {error}")
        primary.run(*undo.split())
        assert replica.run("MGET", "a", "b") == [b"1", None]


def test_its_reads_wait_together_for_their_bound(stack, primary, replica, wire):
    replica.call("AdminService/PauseReplica")
    token = wire("SET a 1", "LAPSE.POSITION")
    reader = Wire(stack, replica)
    reader("CONFIG SET replica-read-wait-ms 1", f"LAPSE.AFTER {token}")
    assert "because of: BEHIND" in reader.transact("GET a")
    reader("CONFIG SET replica-read-wait-ms 60000", "MULTI", "GET a", "EXISTS a")
    reader.send("EXEC")
    replica.call("AdminService/ResumeReplica")
    assert reader.read() == ["1", 1]


def test_an_endless_multi_or_watch_meets_the_limit_and_harms_no_one(primary, wire):
    wire("CONFIG SET client-query-buffer-limit 1mb", "MULTI")
    replies = [reply for _ in range(30) for reply in wire.all(*["SET a " + "v" * 1000] * 100)]
    (error,) = [reply for reply in replies if reply != "+QUEUED"]
    assert "client-query-buffer-limit" in error
    assert primary.info()["mem_clients_normal"] < MEGABYTE
    assert wire("EXEC") == ABORTED

    watches = ["WATCH " + " ".join(f"{i}:{j}" for j in range(1000)) for i in range(10)]
    assert wire.all(*watches) == ["+OK"] * 8 + [error] * 2
    assert wire.transact("SET a 1") == ABORTED
    assert wire.transact("SET a 1") == ["+OK"]


def test_replies_past_the_limit_are_errors_and_a_write_among_them_undoes_all(wire):
    value = "v" * 400_000
    wire("CONFIG SET max-reply-size 1mb", f"RPUSH l {value}", f"SET a {value}")
    replies = wire.transact("GET a", "GET a", "GET a", "INCR n")
    assert (replies[:2], replies[3]) == ([value] * 2, 1)
    assert replies[2].startswith("-TOOBIG")
    error = wire.transact("INCR n", "GET a", "GET a", "LPOP l")
    assert error.startswith("-EXECABORT")
    assert "max-reply-size" in error
    assert wire.all("GET n", "LLEN l") == ["1", 1]


def test_one_that_outgrows_maxmemory_is_undone(wire):
    wire("CONFIG SET maxmemory 4mb")
    error = wire.transact(*(f"SETRANGE k{i} {MEGABYTE} v" for i in range(20)))
    assert error.startswith("-EXECABORT Transaction discarded because of: OOM")
    assert wire("DBSIZE") == 0


def test_one_that_logs_too_much_is_undone(wire):
    wire("CONFIG SET transaction-max-memory 1mb", "SETRANGE a 100000 v")
    error = wire.transact(*["BITOP NOT b a"] * 100)
    assert error.startswith("-EXECABORT Transaction discarded because of: TOOBIG")
    assert wire("KEYS *") == ["a"]


def test_renames_of_a_large_value_cost_next_to_nothing_on_either_node(primary, replica, wire):
    def costs(node):
        log_bytes = sum(file.stat().st_size for file in node.dir.glob("log-*"))
        return log_bytes, node.peak_resident_bytes()

    wire(f"SETRANGE k0 {20 * MEGABYTE} v")
    replica.catch_up(primary)
    before = [costs(node) for node in (primary, replica)]
    assert wire.transact(*(f"RENAME k{i} k{i + 1}" for i in range(100))) == ["+OK"] * 100
    assert wire.transact("MOVE k100 1", "SELECT 1", "COPY k100 copy DB 0") == [1, "+OK", 1]
    replica.catch_up(primary)
    for node, (log_bytes, peak_bytes) in zip((primary, replica), before, strict=True):
        assert 0 < costs(node)[0] - log_bytes < 10_000
        assert costs(node)[1] - peak_bytes < 10 * MEGABYTE
    assert replica.call("AdminService/Verify").differing_intervals == 0
    for node in (replica, primary.restart(signal.SIGKILL)):
        assert node.run("KEYS", "*") == [b"copy"]
        assert node.run("GETRANGE", "copy", 20 * MEGABYTE - 1, -1) == b"\0v"


def test_swapdb_reaches_the_log_replicas_and_a_restart(new_node, primary, replica, wire):
    wire("SET zero 0 EX 1000", "SELECT 2", "SADD two a", "SET brief 1 PX 50")
    assert wire.all("SWAPDB 0 2", "GET zero", "SWAPDB 3 3") == ["+OK", "0", "+OK"]
    assert [line for line in dump_log(primary) if "SWAP" in line] == ["SWAPDB db=0 db=2"]
    wait_until(lambda: primary.info()["expired_keys"])
    replica.catch_up(primary)
    assert replica.call("AdminService/Verify").differing_intervals == 0
    for node in (replica, new_node().follow(primary), primary.restart(signal.SIGKILL)):
        assert node.run("KEYS", "*") == [b"two"]
        assert node.redis(db=2).ttl("zero") > 0


def test_swapdb_names_a_bad_database(new_node, primary, wire):
    assert wire.all("SWAPDB x 1", "SWAPDB 99 1.5", "SWAPDB 0 16", "SWAPDB -1 0") == [
        "-ERR invalid first DB index",
        "-ERR invalid second DB index",
        *["-ERR DB index is out of range"] * 2,
    ]
    wire("SWAPDB 0 9")
    primary.stop()
    assert "uses database 9, but 'databases' is 4" in primary.refusal("--databases", 4)


def test_a_feed_tells_of_a_swap_of_its_database(stack, primary, wire):
    channel = stack.enter_context(rpc.open_channel(primary.address))
    feed = rpc.call(channel, "WatchService/Watch", database=2, prefix=b"k")
    stack.callback(feed.cancel)
    next(feed)
    wire("SWAPDB 0 1", "SWAPDB 2 0", "SWAPDB 1 2", "SELECT 2", "SET k 1")
    events = []
    while len(events) < 3:
        events += next(feed).events
    flushed, written = 6, 1
    told = [(event.position.sequence, event.kind) for event in events]
    assert told == [(2, flushed), (3, flushed), (4, written)]


def test_what_lapse_lacks_is_named_in_an_error_that_clients_know(primary, wire):
    lacks = {
        "geoadd g 1 1 m": "geo commands",
        "FUNCTION LIST": "functions",
        "MODULE LIST": "modules",
        "JSON.GET k": "modules",
        "ACL WHOAMI": "ACL users",
        "CLUSTER INFO": "cluster mode",
    }
    for line, feature in lacks.items():
        assert wire(line) == f"-ERR unknown command '{line.split()[0]}', as Lapse lacks {feature}"
    assert wire("X.Y a") == "-ERR unknown command 'X.Y', with args beginning with: 'a' "
    with pytest.raises(redis.ResponseError, match=r"^unknown command"):
        primary.redis().function_list()
