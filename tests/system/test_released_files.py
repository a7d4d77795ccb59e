"""released_files/ is the `dir` of version 0.1.0 after COMMANDS. Never write it anew."""

import shutil
import signal
from pathlib import Path

FILES = Path(__file__).with_name("released_files")
YEAR_3000_MS = 32_503_680_000_000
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


def test_they_open_whole_and_take_new_records(new_node, primary):
    old = new_node()
    shutil.copytree(FILES, old.dir, dirs_exist_ok=True)
    old.start()
    client = primary.redis(single_connection_client=True)
    for line in COMMANDS:
        client.execute_command(*line.split())
    assert len(contents(old)) == 11
    assert contents(old) == contents(primary)

    for node in old, primary:
        node.redis().pipeline().swapdb(0, 2).setbit("other", 0, 1).execute()
    old.restart(signal.SIGKILL)
    assert contents(old) == contents(new_node().follow(old)) == contents(primary)
