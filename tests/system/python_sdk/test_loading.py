import asyncio
import pickle
import threading

import pytest

import lapse
from harness.waiting import PATIENCE_S, wait_until
from python_sdk.processes import start_python

pytestmark = pytest.mark.release_only

# Its loader goes on until the test writes the key "finish".
CALLERS = """
import asyncio, sys, time
from concurrent.futures import ThreadPoolExecutor
import lapse

url, style, callers, lease = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
cache, async_cache = lapse.Client(url, timeout=60), lapse.AsyncClient(url, timeout=60)
patience = {"lease": lease, "wait": 120}

def load():
    cache.increment("loads")
    while not cache.exists("finish"):
        time.sleep(0.02)
    return "loaded"

def call(_):
    cache.increment("callers")
    return cache.get_or_load("hot", 600, load, **patience)

async def async_call():
    await async_cache.increment("callers")
    return await async_cache.get_or_load("hot", 600, lambda: asyncio.to_thread(load), **patience)

async def main():
    return await asyncio.gather(*(async_call() for _ in range(callers)))

threads = ThreadPoolExecutor(callers)
values = asyncio.run(main()) if style == "asyncio" else list(threads.map(call, range(callers)))
print(values.count(b"loaded"))
"""


def unreachable():
    raise AssertionError("the loader ran")


def test_100_callers_in_4_processes_load_once(stack, primary, replica):
    replica.run("CONFIG", "SET", "replica-apply-delay-ms", 500)
    styles = ["threads", "asyncio"] * 2
    processes = [start_python(stack, CALLERS, replica.url, style, "25", "60") for style in styles]
    wait_until(lambda: primary.run("GET", "callers") == b"100" and primary.run("GET", "loads"))
    primary.run("SET", "finish", 1)
    assert [process.communicate(timeout=PATIENCE_S) for process in processes] == [("25\n", "")] * 4
    assert primary.run("GET", "loads") == b"1"
    assert not primary.run("EXISTS", "lapse:lease:hot")


def test_a_lease_is_renewed_until_its_loader_is_killed(stack, primary, cache):
    loader = start_python(stack, CALLERS, primary.url, "threads", "1", "3")
    first_deadline = wait_until(lambda: max(primary.run("PEXPIRETIME", "lapse:lease:hot"), 0))
    wait_until(lambda: primary.run("PEXPIRETIME", "lapse:lease:hot") > first_deadline)
    with pytest.raises(lapse.LoadTimeoutError, match="still loading b'hot'"):
        cache.get_or_load("hot", 600, unreachable, wait=0.05)
    loader.kill()
    assert cache.get_or_load("hot", 600, lambda: "mine", wait=PATIENCE_S) == b"mine"


def test_a_loader_runs_on_its_callers_thread_and_its_error_frees_the_lease(cache):
    def fail():
        raise KeyError(threading.get_ident())

    with pytest.raises(KeyError, match=str(threading.get_ident())):
        cache.get_or_load("k", 600, fail, lease=3600)
    with pytest.raises(TypeError, match="NoneType"):
        cache.get_or_load("k", 600, lambda: None, lease=3600)
    assert cache.get_or_load("k", 600, lambda: "") == b""
    assert cache.get_or_load("k", 600, unreachable) == b""


async def test_a_cancelled_loader_hands_over_to_a_waiter(async_cache):
    loading = asyncio.Event()

    async def load_for_ever():
        loading.set()
        await asyncio.Future()

    first = asyncio.create_task(async_cache.get_or_load("k", 600, load_for_ever, lease=3600))
    await loading.wait()
    second = asyncio.create_task(async_cache.get_or_load("k", 600, lambda: "second"))
    first.cancel()
    assert await second == b"second"
    await asyncio.wait([first])
    assert first.cancelled()


def test_a_write_during_the_load_is_kept(cache):
    assert cache.get_or_load("k", 600, lambda: cache.set("k", "newer") and "older") == b"older"
    assert cache.get("k") == b"newer"


def test_a_loaded_value_is_returned_if_the_cache_is_away_but_not_if_it_is_refused(primary, cache):
    with pytest.raises(lapse.TooLargeError):
        cache.get_or_load("k", 600, lambda: bytes(65 << 20))

    def load():
        primary.kill()
        return "loaded"

    assert cache.with_options(timeout=2).get_or_load("k", 600, load) == b"loaded"


def test_a_claim_whose_answer_is_lost_still_leads_to_the_load(cache, monkeypatch):
    run = lapse.AsyncBatch.run

    async def lose_the_answer(batch, **options):
        monkeypatch.undo()
        await run(batch, **options)
        raise lapse.OutcomeUnknownError

    monkeypatch.setattr(lapse.AsyncBatch, "run", lose_the_answer)
    assert cache.get_or_load("k", 600, lambda: "loaded", lease=3600) == b"loaded"
    assert not cache.exists("lapse:lease:k")


def test_a_full_cache_refuses_a_load_and_still_shows_what_is_loaded(
    primary, replica, cache, await_reads_on
):
    await_reads_on(cache, replica)
    replica.run("CONFIG", "SET", "replica-apply-delay-ms", 3_600_000)
    primary.run("SET", "k", "v")
    primary.run("CONFIG", "SET", "maxmemory", 1)
    assert cache.get_or_load("k", 600, unreachable) == b"v"
    with pytest.raises(lapse.OutOfMemoryError):
        cache.get_or_load("missing", 600, unreachable)


def test_jitter_spreads_deadlines_below_the_ttl(cache):
    for n in range(50):
        cache.get_or_load(f"k{n}", 100_000, lambda: "v", jitter=0.5)
    ttls = [cache.ttl(f"k{n}") for n in range(50)]
    assert 49_000 < min(ttls) < 75_000 < max(ttls) <= 100_000
    with pytest.raises(ValueError, match="jitter"):
        cache.cached(60, jitter=1)


def test_the_decorator_keys_on_the_arguments_however_they_are_spelled(cache):
    calls = []

    @cache.cached(600)
    def describe(thing, times=2):
        """Its own words."""
        calls.append(thing)
        return None if thing == 0 else [thing] * times

    assert describe(1) == describe(1, 2) == describe(times=2, thing=1) == [1, 1]
    assert (describe("1"), describe(0), describe(0)) == (["1", "1"], None, None)
    assert calls == [1, "1", 0]
    assert (describe.invalidate(1), describe.invalidate(1)) == (True, False)
    assert (describe(1), calls[3:], describe.__doc__) == ([1, 1], [1], "Its own words.")
    with pytest.raises(TypeError, match="give cached a key function"):
        describe(object())


async def test_the_decorator_takes_a_method_a_key_and_a_serializer(async_cache):
    class Shop:
        loads = 0

        @async_cache.cached(600, key=lambda _, item: f"tags:{item}", serializer=pickle)
        async def tags(self, item):
            self.loads += 1
            return {item}

    shop = Shop()
    assert await asyncio.gather(*(shop.tags("hat") for _ in range(20))) == [{"hat"}] * 20
    assert shop.loads == 1
    assert await shop.tags.invalidate(shop, "hat")
    assert await async_cache.get("tags:hat") is None
