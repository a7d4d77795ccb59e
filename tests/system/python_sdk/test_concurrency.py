import asyncio
import gc
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lapse
from harness.waiting import PATIENCE_S, wait_until
from python_sdk.processes import start_python

pytestmark = pytest.mark.release_only


def connections_to(node):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    established = "01"
    return sum(row[2].endswith(f":{node.grpc_port:04X}") and row[3] == established for row in rows)


def test_threads_share_one_connection_and_get_their_own_answers(primary, cache):
    def work(worker):
        for n in range(50):
            cache.set(f"k{worker}", f"{worker}:{n}")
            assert cache.get(f"k{worker}") == f"{worker}:{n}".encode()
            cache.increment("total")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    assert (cache.get("total"), connections_to(primary)) == (b"800", 1)


async def test_concurrent_calls_travel_in_batches(async_cache):
    sessions = [async_cache.session() for _ in range(1000)]
    await async_cache.set("connected", 1)
    await asyncio.gather(*(session.increment("n") for session in sessions))
    # The writes of a batch share the position in its header.
    assert len({session.token for session in sessions}) == 4


async def test_cancelling_calls_never_gives_another_the_wrong_answer(async_cache):
    await async_cache.mset({f"k{n}": n for n in range(300)})
    chance = random.Random(1)
    for _ in range(30):
        tasks = [asyncio.create_task(async_cache.get(f"k{n}")) for n in range(300)]
        for victim in chance.sample(tasks, 100):
            if chance.random() < 0.1:
                await asyncio.sleep(0)
            victim.cancel()
        await asyncio.wait(tasks)
        answers = {n: task.result() for n, task in enumerate(tasks) if not task.cancelled()}
        assert 200 <= len(answers) < 300
        assert answers == {n: b"%d" % n for n in answers}


async def test_a_write_that_is_cancelled_before_it_is_sent_is_dropped(async_cache):
    await async_cache.increment("n")
    write = asyncio.create_task(async_cache.increment("n"))
    await asyncio.sleep(0)
    write.cancel()
    assert await async_cache.increment("n") == 2


async def test_a_command_that_waits_holds_up_no_other_and_ends_on_close(async_cache):
    await async_cache.set("k", "v")
    waiting = asyncio.create_task(async_cache.command("WAIT", 1, 0))
    for n in range(1, 20):
        assert await async_cache.increment("n") == n
    assert not waiting.done()
    await async_cache.close()
    with pytest.raises(lapse.OutcomeUnknownError):
        await waiting
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_closing_ends_a_call_that_waits_for_a_node(new_node):
    cache = lapse.AsyncClient(new_node().url, timeout=PATIENCE_S)
    read = asyncio.create_task(cache.get("k"))
    await asyncio.sleep(0)
    await cache.close()
    with pytest.raises(lapse.ClosedError):
        await read


def test_an_asyncio_client_serves_many_loops_and_leaves_no_connection(primary, async_cache):
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda _: asyncio.run(async_cache.increment("n")), range(12))
        assert sorted(sums) == list(range(1, 13))
    wait_until(lambda: connections_to(primary) == 0)


def test_a_client_that_is_dropped_closes_its_connections(primary):
    cache = lapse.Client(primary.url, timeout=PATIENCE_S)
    cache.set("k", "v")
    assert connections_to(primary) == 1
    del cache
    gc.collect()
    wait_until(lambda: connections_to(primary) == 0)


def test_an_asyncio_client_that_is_dropped_as_its_loop_ends_logs_nothing(primary, caplog):
    async def main():
        cache = lapse.AsyncClient(primary.url, timeout=PATIENCE_S)
        await cache.set("k", "v")
        return await cache.get("k")

    assert asyncio.run(main()) == b"v"
    assert caplog.text == ""


def test_a_call_from_the_background_thread_fails_and_hangs_nothing(cache):
    cache.set("k", "v")
    (loop,) = cache._pool._clusters

    async def finalize():  # The garbage collector runs `__del__` on any thread.
        cache.delete("k")

    with pytest.raises(RuntimeError, match="own thread"):
        asyncio.run_coroutine_threadsafe(finalize(), loop).result(PATIENCE_S)
    assert cache.get("k") == b"v"


FORKS = """
import asyncio, atexit, gc, os, sys, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)
atexit.register(lambda: cache.get("parent"))
import lapse

cache = lapse.Client(sys.argv[1], timeout=60)
async_cache = lapse.AsyncClient(sys.argv[1], timeout=60)
asyncio.run(async_cache.increment("children"))
count, done = cache.increment("parent"), False

def keep_busy():
    global count
    while not done:
        count += 1
        assert cache.increment("parent") == count

thread = threading.Thread(target=keep_busy)
thread.start()
for _ in range(8):
    if (child := os.fork()) == 0:
        cache.increment("children")
        asyncio.run(async_cache.increment("children"))
        gc.collect()
        sys.exit()  # Which finalizes all that it inherited.
    assert os.waitpid(child, 0)[1] == 0
done = True
thread.join()
print(int(cache.get("children")), int(cache.get("parent")) == count)
"""


def test_a_busy_client_works_on_both_sides_of_a_fork(stack, new_node, authority):
    node = new_node().start(*authority.node_flags())
    process = start_python(stack, FORKS, f"lapses://{node.address}?{authority.url_query()}")
    assert process.communicate(timeout=2 * PATIENCE_S) == ("17 True\n", "")
