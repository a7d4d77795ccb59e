"""Keyspace notifications."""

import pytest
import redis

from harness.peers import start_peer
from harness.waiting import PATIENCE_S, wait_until

# Each command in turn, and its events under AE. One is on the first key unless it names another.
EVENTS = """
SET s 1: set
SET s 2 NX:
SETEX s 100 1: set expire
SET s 1 KEEPTTL GET: set
GETEX s PERSIST: persist
GETEX s EX 100: expire
PERSIST s: persist
PERSIST s:
INCR s: incrby
DECRBY s 2: incrby
INCRBYFLOAT s 0.5: incrbyfloat
INCR s:
APPEND s x: append
SETRANGE s 9 x: setrange
MSET s 1 t 2: set set/t
MSETNX s 1 u 2:
SETNX u 1: set
GETDEL u: del
PEXPIRE s 100000: expire
EXPIRE s 5 NX:
RENAME s u: rename_from rename_to/u
RENAME u u:
COPY u s: copy_to/s
MOVE u 1: move_from move_to/u@1
EXPIRE s 0: expired
SET t 1 PXAT 1: expired
MSET s 1 t 2: set set/t
DEL s missing t: del del/t
HSET h a 1 b 2: hset
HSET h a 1: hset
HSETNX h a 1:
HINCRBY h a 1: hincrby
HINCRBYFLOAT h a 1: hincrbyfloat
HDEL h c:
HDEL h a: hdel
HDEL h b: hdel del
RPUSH l a b c d e f g: rpush
LPUSHX l z: lpush
LPOP l: lpop
LPOP l 0:
RPOP l 2: rpop
LSET l 0 y: lset
LINSERT l AFTER y x: linsert
LINSERT l AFTER none x:
LREM l 0 x: lrem
LREM l 0 x:
LTRIM l 0 -1: ltrim
LMOVE l l LEFT LEFT: lpush lpop
RPOPLPUSH l m: lpush/m rpop
LMOVE m l LEFT RIGHT: rpush/l lpop del
LMPOP 1 l RIGHT: rpop/l
LTRIM l 1 0: ltrim del
LTRIM l 1 0:
SADD a x y: sadd
SADD a x:
SUNIONSTORE b a: sunionstore
SMOVE a b x: srem
SMOVE a c y: srem del sadd/c
SINTERSTORE d b c: sinterstore
SDIFFSTORE d c b: del
SREM b x: srem
SPOP b: spop del
SPOP c 5: spop del
ZADD z 1 a 2 b 3 c 4 d 5 e 6 f 7 g 8 h: zadd
ZADD z 1 a:
ZADD z INCR 0.5 a: zincr
ZINCRBY z 0.25 a: zincr
ZUNIONSTORE y 1 z: zunionstore
ZRANGESTORE y z 0 0: zrangestore
ZDIFFSTORE y 2 z z: del
ZREM z h: zrem
ZPOPMIN z: zpopmin
ZPOPMAX z: zpopmax
ZMPOP 1 z MIN: zpopmin/z
ZREMRANGEBYSCORE z 100 200:
ZREMRANGEBYSCORE z 3 3: zremrangebyscore
ZREMRANGEBYRANK z 0 0: zremrangebyrank
ZREMRANGEBYLEX z - +: zremrangebylex del
SWAPDB 0 1:
FLUSHALL:
"""

# What a replica makes of the records of these commands.
REPLICA_EVENTS = f"""
SET s 1 EX 100: set expire
INCR s: set
APPEND s x: setrange
PERSIST s: persist
EXPIRE s 0: expired
HINCRBY h a 1: hset
RENAME h g: restore/g del
HDEL g a: del
SET long {"v" * 10_000} EX 100: set expire
RENAME long moved: set/moved expire/moved del
SADD wide {"v" * 10_000}: sadd
MOVE wide 1: restore/wide@1 del
RPUSH l a b c d: rpush
LPUSH l z: lpush
LINSERT l AFTER a x: linsert
LSET l 0 y: lset
LREM l 0 x: lrem
LPOP l: lpop
RPOP l: rpop
SADD a x y: sadd
SPOP a: srem
ZINCRBY z 1 a: zadd
"""


class Listener:
    def __init__(self, client, setting):
        client.config_set("notify-keyspace-events", setting)
        self._client = client
        self._pubsub = client.pubsub()
        self._pubsub.psubscribe("*")
        self._pubsub.get_message(timeout=PATIENCE_S)

    def next(self):
        message = self._pubsub.get_message(timeout=PATIENCE_S)
        return message["channel"].decode(), message["data"].decode()

    def so_far(self):
        self._client.publish("end", "")
        return list(iter(self.next, ("end", "")))


def check_events(table, client, listener, settle=lambda: None):
    client.response_callbacks.clear()  # They do not know every form of every command.
    for line in table.strip().splitlines():
        command, events = (part.split() for part in line.split(":"))
        try:
            client.execute_command(*command)
        except redis.ResponseError:
            assert not events
        settle()
        expected = []
        for event in events:
            name, _, key = event.partition("/")
            key, _, database = (key or command[1]).partition("@")
            expected.append((f"__keyevent@{database or 0}__:{name}", key))
        assert listener.so_far() == expected, line


def test_each_command_has_its_events(primary):
    check_events(EVENTS, primary.redis(), Listener(primary.redis(), "AE"))


@pytest.mark.release_only
def test_those_are_the_events_of_valkey(stack, tmp_path):
    port = start_peer(stack, tmp_path, "Valkey 9")
    client = stack.enter_context(redis.Redis("127.0.0.1", port, protocol=2))
    check_events(EVENTS, client, Listener(client, "AE"))


def test_a_replica_tells_of_each_record_by_its_effect(primary, replica):
    listener = Listener(replica.redis(), "AE")
    check_events(REPLICA_EVENTS, primary.redis(), listener, lambda: replica.catch_up(primary))


def test_a_full_sync_tells_of_nothing(new_node, primary):
    primary.run("MSET", "a", 1, "b", 2)
    node = new_node().start()
    listener = Listener(node.redis(), "AEn")
    node.run("REPLICAOF", "127.0.0.1", primary.port)
    node.catch_up(primary)
    assert (node.run("DBSIZE"), listener.so_far()) == (2, [])


def test_expiry_and_eviction_are_told_on_both_nodes(primary, replica):
    listeners = [Listener(node.redis(), "Exe") for node in (primary, replica)]
    primary.run("SET", "brief", 1, "PX", 1)
    assert [each.next() for each in listeners] == [("__keyevent@0__:expired", "brief")] * 2
    primary.run("SET", "victim", 1)
    primary.run("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    assert [each.next() for each in listeners] == [("__keyevent@0__:evicted", "victim")] * 2


def test_a_write_to_a_due_key_tells_of_the_expiry_first(new_node):
    client = new_node().start("--active-expire-mode", "off").redis()
    listener = Listener(client, "K$xn")
    client.set("k", 1, px=1)
    wait_until(lambda: not client.keys())
    client.incr("k")
    assert [event for _, event in listener.so_far()] == ["new", "set", "expired", "new", "incrby"]


def test_the_letters_choose_the_channels_and_the_classes(primary):
    client = primary.redis(db=3)
    space, event = "__keyspace@3__:a\r\nb", "__keyevent@3__:"
    for setting, expected in {
        "": [],
        "A": [],
        "KE": [],
        "Kg": [(space, "del")],
        "KEl": [(space, "lpush"), (event + "lpush", "a\r\nb")],
        "Enm": [(event + "keymiss", "a\r\nb"), (event + "new", "a\r\nb")],
    }.items():
        listener = Listener(client, setting)
        client.pipeline().get("a\r\nb").lpush("a\r\nb", 1).delete("a\r\nb").execute()
        assert listener.so_far() == expected, setting


def test_the_setting_reads_back_and_a_bad_letter_is_named(new_node):
    client = new_node().start("--notify-keyspace-events", "Ex").redis()
    name = "notify-keyspace-events"
    with pytest.raises(redis.ResponseError, match="Invalid event class character"):
        client.config_set(name, "KQ")
    assert client.config_get(name) == {name: "xE"}
    for given, shown in {"KEA": "AKE", "dtexzhsl$g": "A", "mnEKA": "AnKEm", "": ""}.items():
        client.config_set(name, given)
        assert client.config_get(name) == {name: shown}
