import asyncio

import pytest

import lapse
from harness.waiting import PATIENCE_S

pytestmark = pytest.mark.release_only


async def test_concurrent_atomic_batches_do_not_interleave(new_node, primary):
    new_node().follow(primary)
    clients = [lapse.AsyncClient(primary.url, timeout=PATIENCE_S) for _ in range(3)]

    async def difference(client, writes):
        async with client.batch(atomic=True) as batch:
            first = batch.increment("a") if writes else batch.command("STRLEN", "s")
            second = batch.command("APPEND", "s", "x") if writes else batch.get("a")
        return first.result() - int(second.result() or 0)

    calls = [difference(clients[i % 3], i % 2) for i in range(1000)]
    assert set(await asyncio.gather(*calls)) == {0}
    assert primary.run("GET", "a") == b"500"


def test_a_failed_operation_stops_no_other_and_a_malformed_one_stops_all(cache):
    batch = cache.batch(atomic=True)
    batch.set("k", "text")
    failed, after = batch.increment("k"), batch.increment("n")
    batch.run(raise_on_error=False)
    with pytest.raises(lapse.CommandError, match="not an integer"):
        failed.result()
    assert after.result() == 1

    before = batch.increment("n")
    batch.command("GET")
    for call in (batch.run, before.result):
        with pytest.raises(lapse.CommandError, match="none has run"):
            call()
    assert cache.get("n") == b"1"


async def test_one_that_others_have_crowded_out_is_sent_again_alone(new_node):
    node = new_node().start("--grpc-max-message-size", "2mb")
    async with lapse.AsyncClient(node.url, timeout=PATIENCE_S) as client:
        await client.set("large", bytes(1_200_000))

        async def count():
            async with client.batch(atomic=True) as batch:
                number, value = batch.increment("n"), batch.get("large")
            return number.result(), len(value.result())

        results = await asyncio.gather(*(count() for _ in range(4)))
    assert sorted(results) == [(number, 1_200_000) for number in range(1, 5)]


async def test_a_script_that_fails_after_a_write_is_not_sent_again(new_node):
    node = new_node().start("--grpc-max-message-size", "2mb")
    node.run("SET", "large", bytes(1_200_000))
    codes = ["READONLY", "LOADING", "TOOBIG", "TOOBIG_FOR_ME"]
    async with lapse.AsyncClient(node.url, timeout=PATIENCE_S) as client:
        for code in codes:
            script = f"redis.call('incr', 'runs') return redis.error_reply('{code} x')"
            with pytest.raises(lapse.CommandError, match=code):
                await client.command("EVAL", script, 0)
        # The second read finds no room, which alone would have the rest of the batch repeated.
        batch = client.batch()
        batch.get("large")
        batch.get("large")
        batch.command("EVAL", script, 0)
        await batch.run(raise_on_error=False)
    assert int(node.run("GET", "runs")) == len(codes) + 1
