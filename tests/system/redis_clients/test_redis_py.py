"""redis-py, told nothing but the address."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio
from redis._parsers import _RESP3Parser
from redis.exceptions import LockNotOwnedError

from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.release_only


def url_of(node):
    return f"redis://127.0.0.1:{node.port}"


# It reads replies with hiredis if that is installed, as it is here.
@pytest.fixture(params=[{}, {"parser_class": _RESP3Parser}], ids=["hiredis", "python"])
def client(request, primary, stack):
    return stack.enter_context(redis.from_url(url_of(primary), **request.param))


def test_it_connects_in_resp3_and_keeps_values_of_each_type(client):
    info = client.client_info()
    assert (int(info["resp"]), info["lib-ver"]) == (3, redis.__version__)
    assert client.ping()
    assert client.set("text", b"\0\xff", ex=100)
    assert client.set("text", "other", nx=True) is None
    assert client.mget("text", "none") == [b"\0\xff", None]
    assert 0 < client.ttl("text") <= 100
    assert [client.incr("count"), client.incrbyfloat("count", 0.5)] == [1, 1.5]
    assert client.hset("hash", mapping={"a": 1, "b": 2}) == 2
    assert client.hgetall("hash") == {b"a": b"1", b"b": b"2"}
    assert client.rpush("list", *"abc") == 3
    assert client.lpop("list", 2) == [b"a", b"b"]
    assert client.sadd("set", *"ab") == 2
    assert client.smembers("set") == {b"a", b"b"}
    assert client.zadd("ranks", {"a": 1.5, "b": 2}) == 2
    assert client.zrange("ranks", 0, -1, withscores=True) == [(b"a", 1.5), (b"b", 2.0)]
    assert client.zpopmax("ranks") == [(b"b", 2.0)]
    assert len(set(client.scan_iter(count=2))) == client.info()["db0"]["keys"] == 6
    assert client.config_get("databases") == {"databases": "16"}
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        client.get("hash")


def test_a_url_gives_the_password_and_the_database(new_node):
    node = new_node().start("--requirepass", "secret")
    with redis.from_url(f"redis://:secret@127.0.0.1:{node.port}/3?client_name=shop") as client:
        client.set("k", "v")
        assert [(row["name"], row["db"]) for row in client.client_list()] == [("shop", "3")]
    for login in ("", ":wrong@"):
        with (
            redis.from_url(f"redis://{login}127.0.0.1:{node.port}") as stranger,
            pytest.raises(redis.AuthenticationError),
        ):
            stranger.get("k")


def test_a_replica_serves_reads_and_refuses_writes(primary, replica):
    primary.run("SET", "k", "v")
    replica.catch_up(primary)
    with redis.from_url(url_of(replica)) as client:
        assert client.get("k") == b"v"
        with pytest.raises(redis.ReadOnlyError):
            client.set("k", "w")


@pytest.mark.parametrize("transaction", [True, False])
def test_pipelines_answer_in_order_with_errors_in_place(client, transaction):
    pipeline = client.pipeline(transaction)
    for _ in range(5000):
        pipeline.incr("n")
    *counts, error, last = pipeline.lpush("n", "x").get("n").execute(raise_on_error=False)
    assert (counts, last) == (list(range(1, 5001)), b"5000")
    assert "WRONGTYPE" in str(error)


def test_watched_transactions_lose_no_update(client):
    def add_one(pipeline):
        count = int(pipeline.get("n") or 0)
        pipeline.multi()
        pipeline.set("n", count + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.transaction(add_one, "n"), range(100)))
    assert client.get("n") == b"100"


def test_a_lock_has_one_owner(client):
    lock, rival = (client.lock("door", timeout=100) for _ in range(2))
    with lock:
        assert not rival.acquire(blocking=False)
        assert lock.extend(1000)
        assert client.ttl("door") > 100
        assert lock.reacquire()
        assert client.ttl("door") <= 100
        client.script_flush()
    assert rival.acquire(blocking=False)
    client.pexpire("door", 1)
    assert lock.acquire(blocking_timeout=PATIENCE_S)
    with pytest.raises(LockNotOwnedError):
        rival.release()
    assert lock.owned()


def test_a_subscriber_hears_and_comes_back_after_it_is_killed(client, stack):
    listener = stack.enter_context(client.pubsub())

    def hear():
        message = wait_until(lambda: listener.get_message(timeout=1))
        return message["type"], message["channel"], message["data"]

    listener.subscribe("news")
    listener.psubscribe("n*")
    confirmations = [("subscribe", b"news", 1), ("psubscribe", b"n*", 2)]
    assert [hear(), hear()] == confirmations
    assert client.publish("news", "hi") == 2
    assert [hear(), hear()] == [("message", b"news", b"hi"), ("pmessage", b"news", b"hi")]
    assert client.pubsub_numsub("news") == [(b"news", 1)]

    assert client.client_kill_filter(_type="pubsub") == 1
    with pytest.raises(redis.ConnectionError):
        hear()
    assert [hear(), hear()] == confirmations
    assert client.publish("night", "again") == 1
    assert hear() == ("pmessage", b"night", b"again")


def test_asyncio_has_pipelines_locks_and_messages(primary):
    async def add_one(client):
        async with client.lock("door", sleep=0.001):
            await client.set("n", int(await client.get("n") or 0) + 1)

    async def main():
        async with redis.asyncio.from_url(url_of(primary)) as client, client.pubsub() as listener:
            await asyncio.gather(*(add_one(client) for _ in range(20)))
            await listener.subscribe("news")
            messages = listener.listen()
            assert (await anext(messages))["type"] == "subscribe"
            async with client.pipeline() as pipeline:
                assert await pipeline.get("n").publish("news", "hi").execute() == [b"20", 1]
            assert (await anext(messages))["data"] == b"hi"

    asyncio.run(asyncio.wait_for(main(), PATIENCE_S))
