"""released_files/ is the `dir` of version 0.1.0 after COMMANDS. Never write it anew."""

import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from harness import rpc
from harness.paths import LAPSED
from harness.ports import reserve_ports
from harness.waiting import wait_until

FILES = Path(__file__).with_name("released_files")
YEAR_3000_MS = 32_503_680_000_000
SNAPSHOT_SEQUENCE, LAST_SEQUENCE = 14, 28
EPOCH = {"number": 1, "id": 0x044C3CD7F43C661C}
MANY = " ".join(map(str, range(400)))

# Every type, small and large, goes into the snapshot, and edits of each into the log after it.
COMMANDS = f"""
SET flushed 1
FLUSHALL
SET string text PXAT {YEAR_3000_MS}
SETRANGE large 9000 end
HSET hash a 1 b 2
SADD set a b c
RPUSH list a b a c
ZADD zset 1.5 a -inf b
HSET large-hash {MANY}
SADD large-set {MANY}
RPUSH large-list {MANY}
ZADD large-zset {MANY}
SELECT 2
SET flushed 1
SAVE
FLUSHDB
SET other 2
SELECT 0
SET deleted 1
DEL deleted
APPEND large !
PERSIST string
PEXPIREAT hash {YEAR_3000_MS}
HSET hash c 3
SREM set b
LSET large-list 7 x
LREM list 0 a
ZADD large-zset 0.25 new
RENAME zset renamed
""".strip().splitlines()


def contents(node):
    found = {}
    for database in 0, 2:
        client = node.redis(db=database)
        readers = {b"string": client.get, b"hash": client.hgetall, b"set": client.smembers}
        for key in client.scan_iter():
            kind = client.type(key)
            if kind == b"list":
                value = client.lrange(key, 0, -1)
            elif kind == b"zset":
                value = client.zrange(key, 0, -1, withscores=True)
            else:
                value = readers[kind](key)
            found[database, key] = value, client.pexpiretime(key)
    return found


def files_of(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def frames_of(name):
    return (FILES / name).read_bytes().partition(b"\n")[2]


def tool(*words):
    return subprocess.check_output([LAPSED, *words], text=True)


@pytest.fixture
def old(new_node):
    """It is not started."""
    node = new_node()
    shutil.copytree(FILES, node.dir, dirs_exist_ok=True)
    return node


@pytest.fixture
def model(primary):
    client = primary.redis(single_connection_client=True)
    for line in COMMANDS:
        client.execute_command(*line.split())
    assert len(contents(primary)) == 11
    return primary


class ReleasedPrimary:
    """Streams the files as that version does: a full sync, with no word of its `databases`."""

    def __init__(self, stack):
        self.streams = 0
        self._ended = threading.Event()
        methods = {"Follow": grpc.stream_stream_rpc_method_handler(self._follow)}
        service = grpc.method_handlers_generic_handler("lapse.v1.ReplicationService", methods)
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(4)), [service])
        self.port = reserve_ports(stack)
        server.add_insecure_port(f"127.0.0.1:{self.port + 1000}")
        server.start()
        stack.callback(lambda: server.stop(None).wait())
        stack.callback(self._ended.set)

    def _follow(self, _requests, _context):
        self.streams += 1
        start = {"history": {"epochs": [EPOCH]}, "full_sync": True, "sequence": SNAPSHOT_SEQUENCE}
        yield rpc.encode("FollowResponse", start=start)
        yield rpc.encode("FollowResponse", snapshot=frames_of("snapshot-3.lapse"))
        yield rpc.encode("FollowResponse", log=frames_of("log-2.lapse"))
        self._ended.wait()


def test_they_open_whole_and_take_new_records(new_node, old, model):
    assert contents(old.start()) == contents(model)

    for node in old, model:
        node.redis().pipeline().swapdb(0, 2).setbit("other", 0, 1).execute()
    old.restart(signal.SIGKILL)
    assert contents(old) == contents(new_node().follow(old)) == contents(model)


def test_a_start_gives_the_log_a_version_which_that_release_refuses(old, new_node):
    old.start("--replicaof", "127.0.0.1", new_node().port).kill()
    log = (old.dir / "log-2.lapse").read_bytes()
    assert log.startswith(b"lapse log 2\n" + frames_of("log-2.lapse"))


def test_a_replica_resumes_through_old_and_new_records(new_node, old, model):
    replica = new_node()
    shutil.copytree(FILES, replica.dir, dirs_exist_ok=True)
    (replica.dir / "log-2.lapse").write_bytes(b"lapse log 1\n")
    for node in old.start(), model:
        node.run("SET", "new", 1)
    replica.follow(old).restart(signal.SIGKILL)
    assert old.info()["sync_full"] == 0
    assert contents(replica) == contents(model)


def test_a_primary_of_that_release_feeds_a_new_replica(stack, new_node, model):
    replica = new_node().start("--replicaof", "127.0.0.1", ReleasedPrimary(stack).port)
    wait_until(lambda: replica.info()["slave_repl_offset"] == LAST_SEQUENCE)
    assert contents(replica) == contents(model)
    replica.kill()
    assert contents(replica.start("--replicaof", "127.0.0.1", new_node().port)) == contents(model)


def test_a_replica_that_lacks_a_database_of_its_snapshot_goes_back_to_its_files(stack, new_node):
    upstream = ReleasedPrimary(stack)
    node = new_node().start("--databases", 2)
    node.run("SET", "mine", 1)
    node.run("REPLICAOF", "127.0.0.1", upstream.port)
    wait_until(lambda: "No longer following" in node.output() and not node.info()["loading"])
    assert "uses database 2" in node.info()["master_link_error"]
    assert node.run("KEYS", "*") == [b"mine"]
    assert upstream.streams == 1


def test_tools_read_them_and_change_nothing(old, new_node, model):
    dump = tool("--dump-log", old.dir)
    assert dump.splitlines()[-1].startswith(f"{LAST_SEQUENCE} ")
    assert dump.endswith(tool("--dump-log", old.dir / "log-2.lapse"))
    assert "healthy" in tool("--repair-log", old.dir)
    restored = new_node()
    assert f"up to record {LAST_SEQUENCE}" in tool("--backup", old.dir, restored.dir)
    # So that release can start from the backup too.
    assert files_of(restored.dir) == files_of(old.dir) == files_of(FILES)
    assert contents(restored.start()) == contents(model)


def test_damage_in_them_stops_the_start_and_can_be_repaired(old):
    log = old.dir / "log-2.lapse"
    log.write_bytes(log.read_bytes().replace(b"string", bytes(6)))
    assert "is damaged at offset" in old.refusal()
    assert f"Dropped records 20 to {LAST_SEQUENCE}." in tool("--repair-log", old.dir)
    assert old.start().run("STRLEN", "large") == 9004
