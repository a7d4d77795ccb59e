import math
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

import lapse

pytestmark = pytest.mark.release_only


def test_any_bytes_or_text_come_back_as_bytes(cache):
    binary = bytes(range(256))
    values = {"": "", "é\r\n": "ü", binary: binary, "int": -7, "float": 0.1, "view": bytearray(2)}
    for key, value in values.items():
        assert cache.set(key, value) is True
    stored = [b"", "ü".encode(), binary, b"-7", b"0.1", b"\0\0"]
    assert [cache.get(key) for key in values] == stored
    assert cache.mget([*values, "missing"]) == [*stored, None]
    assert cache.mget([]) == []


def test_times_are_seconds_timedeltas_or_datetimes(cache):
    def deadline_s(key):
        return cache.command("PEXPIRETIME", key) / 1000

    for ttl in (1000, 1000.0, timedelta(seconds=1000)):
        before = time.time()
        cache.set("k", "v", ttl=ttl)
        assert before + 999.99 <= deadline_s("k") <= time.time() + 1000.01
    assert 500 < cache.ttl("k") <= 1000
    then = datetime(2100, 1, 1, 0, 0, 0, 123_000, UTC)
    cache.set("k", "v", deadline=then)
    cache.set("k", "w", keep_ttl=True)
    assert deadline_s("k") == then.timestamp()
    assert not cache.expire("k", 1000, only_if="later")
    assert cache.expire("k", then - timedelta(days=1), only_if="earlier")
    assert cache.persist("k")
    assert cache.ttl("k") == math.inf
    assert cache.expire("k", -1)
    assert cache.ttl("k") is None
    assert cache.set("k", "v", ttl=1e-12)


def test_conditions_say_whether_they_were_met(cache):
    assert not cache.set("k", "1", if_present=True)
    assert cache.set("k", "", if_absent=True)
    assert not cache.set("k", "2", if_equal="x")
    assert cache.set("k", "2", if_equal="")
    assert cache.increment("k", 3) == 5
    assert not cache.delete_if_equal("k", 2)
    assert cache.delete_if_equal("k", 5)
    cache.mset({"a": 1, "b": 2})
    assert cache.exists("a") is True
    assert cache.delete("a", "b", "c") == 2
    assert cache.exists("a") is False


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"value": None}, TypeError, "not NoneType"),
        ({"value": True}, TypeError, "not bool"),
        ({"ttl": 0}, ValueError, "ttl must be positive"),
        ({"ttl": math.nan}, ValueError, "ttl must be a number"),
        ({"ttl": math.inf}, ValueError, "10,000 years"),
        ({"ttl": "60"}, TypeError, "seconds or a timedelta"),
        ({"deadline": 60}, TypeError, "must be a datetime"),
        ({"ttl": 1, "keep_ttl": True}, ValueError, "only one"),
        ({"if_absent": True, "if_equal": ""}, ValueError, "only one"),
    ],
)
def test_a_bad_argument_is_refused_before_any_connection(arguments, error, words):
    with pytest.raises(error, match=words):
        lapse.Client().batch().set(**{"key": "k", "value": "v"} | arguments)


def test_a_wrong_mapping_or_condition_is_named(cache):
    for call in (cache.mset, partial(cache.hset, "k"), partial(cache.zadd, "k")):
        with pytest.raises(TypeError, match="must be a mapping, not list"):
            call([("a", 1)])
    with pytest.raises(ValueError, match="only_if must be one of no_deadline, has_deadline"):
        cache.expire("k", 1, only_if="nx")


def test_hashes_and_lists(cache):
    assert cache.hset("h", {"a": 1, "b": "x"}) == 2
    assert cache.hincrby("h", "a", 2) == 3
    assert cache.hgetall("h") == {b"a": b"3", b"b": b"x"}
    assert cache.hmget("h", "b", "c") == [b"x", None]
    assert (cache.hdel("h", "b", "c"), cache.hlen("h"), cache.hget("h", "a")) == (1, 1, b"3")
    assert cache.hgetall("missing") == {}

    assert (cache.rpush("l", "c", "d", "e"), cache.lpush("l", "b", "a")) == (3, 5)
    assert (cache.lpop("l"), cache.rpop("l"), cache.lpop("missing")) == (b"a", b"e", None)
    cache.ltrim("l", 1, -1)
    assert (cache.lrange("l"), cache.llen("l")) == ([b"c", b"d"], 2)


def test_sets_and_sorted_sets(cache):
    assert (cache.sadd("s", "a", "b", "c"), cache.srem("s", "c", "d")) == (3, 1)
    assert (cache.smembers("s"), cache.scard("s")) == ({b"a", b"b"}, 2)
    assert (cache.sismember("s", "a"), cache.sismember("s", "c")) == (True, False)

    assert cache.zadd("z", {"a": 1.5, "b": 2, "c": math.inf, "d": 0}) == 4
    assert (cache.zincrby("z", 2, "a"), cache.zrem("z", "d"), cache.zcard("z")) == (3.5, 1, 3)
    assert cache.zrange("z") == [(b"b", 2), (b"a", 3.5), (b"c", math.inf)]
    assert cache.zrangebyscore("z", -math.inf, 2) == [(b"b", 2)]
    assert (cache.zscore("z", "a"), cache.zscore("z", "d")) == (3.5, None)
    assert (cache.zrank("z", "b"), cache.zrank("z", "b", reverse=True)) == (0, 2)


def test_a_generic_command_gives_each_shape_of_reply(cache):
    assert cache.command("SET", "k", "v") == "OK"
    assert cache.command("mget", "k", "missing") == [b"v", None]
    assert cache.command("STRLEN", "k") == 1
    assert cache.command("CONFIG", "GET", "databases") == {b"databases": b"16"}
    with pytest.raises(lapse.CommandError, match="unknown command 'nope'"):
        cache.command("nope")
    with pytest.raises(lapse.WrongTypeError):
        cache.lpush("k", "x")
    cache.command("CONFIG", "SET", "maxmemory", "1")
    with pytest.raises(lapse.OutOfMemoryError):
        cache.set("more", "v")


def test_the_database_applies_to_every_kind_of_call(connect, primary, cache):
    third = connect(f"{primary.url}/3")
    third.set("k", "v")
    third.sadd("s", "m")
    assert sorted(third.scan()) == [b"k", b"s"]
    assert list(cache.scan()) == []
    assert cache.with_options(database=3).get("k") == b"v"
    with pytest.raises(lapse.CommandError, match="DB index"):
        cache.with_options(database=16).get("k")


def test_a_scan_yields_each_matching_key_once(cache):
    cache.mset({f"{kind}:{n}": n for kind in "ab" for n in range(1500)})
    assert sorted(cache.scan("a:*", count=50)) == sorted(b"a:%d" % n for n in range(1500))


def test_a_batch_runs_in_order_and_one_error_stops_nothing(cache):
    with pytest.raises(lapse.WrongTypeError), cache.batch() as batch:
        batch.set("k", 1)
        wrong = batch.lpush("k", "x")
        sums = [batch.increment("k") for _ in range(1000)]
        with pytest.raises(RuntimeError, match="has not run"):
            sums[0].result()
    assert [each.result() for each in sums] == list(range(2, 1002))
    with pytest.raises(lapse.WrongTypeError):
        wrong.result()

    batch.lpush("k", "x")
    pong = batch.command("PING")
    batch.run(raise_on_error=False)
    assert (pong.result(), cache.get("k")) == ("PONG", b"1001")


def test_a_batch_whose_block_raises_sends_nothing(cache):
    with pytest.raises(KeyError), cache.batch() as batch:
        batch.set("k", "v")
        raise KeyError
    assert cache.get("k") is None


async def test_the_asyncio_client_has_the_same_calls(async_cache):
    async with async_cache as cache:
        assert await cache.set("k", "v", ttl=1000)
        async with cache.batch() as batch:
            added, value = batch.sadd("s", "m"), batch.get("k")
        assert (added.result(), value.result()) == (1, b"v")
        assert sorted([key async for key in cache.scan(count=1)]) == [b"k", b"s"]
    with pytest.raises(lapse.ClosedError):
        await cache.get("k")
