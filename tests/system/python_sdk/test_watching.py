import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import lapse
from harness.paths import LAPSE
from harness.waiting import PATIENCE_S, wait_until
from lapse import EventKind

pytestmark = pytest.mark.release_only


def take(watcher, count):
    return [watcher.next(PATIENCE_S) for _ in range(count)]


def test_each_change_under_the_prefix_comes_with_its_reason(cache):
    far = datetime(2100, 1, 1, tzinfo=UTC)
    with cache.watch("a:") as watcher:
        assert watcher.next(timeout=0.01) is None
        cache.set("b:1", "another prefix")
        cache.with_options(database=1).set("a:1", "another database")
        cache.set("a:1", "v", deadline=far)
        cache.persist("a:1")
        cache.delete("a:1")
        cache.set("a:2", "v", ttl=0.01)
        events = take(watcher, 5)
        cache.command("FLUSHDB")
        events += take(watcher, 1)
    assert [(event.kind, event.key) for event in events] == [
        (EventKind.WRITTEN, b"a:1"),
        (EventKind.DEADLINE_CHANGED, b"a:1"),
        (EventKind.DELETED, b"a:1"),
        (EventKind.WRITTEN, b"a:2"),
        (EventKind.EXPIRED, b"a:2"),
        (EventKind.FLUSHED, b""),
    ]
    assert [event.deadline for event in events[:2]] == [far, None]
    assert events[3].deadline == events[4].deadline <= events[4].logged_at


def test_a_watch_goes_on_from_the_last_event_that_was_taken(cache):
    with cache.watch() as watcher:
        cache.mset({"a": 1, "b": 2, "c": 3})
        first = watcher.next(PATIENCE_S)
    with cache.watch(after=str(watcher.position)) as watcher:
        assert sorted(event.key for event in [first, *take(watcher, 2)]) == [b"a", b"b", b"c"]


def test_a_watch_misses_nothing_over_a_restart_and_a_promotion(primary, replica, cache):
    def write(batch):
        for n in range(20 * batch, 20 * batch + 20):
            cache.set(f"k{n}", n)

    with cache.watch() as watcher:
        write(0)
        events = take(watcher, 5)
        primary.restart()
        cache.with_options(read="primary").get("reconnected")
        write(1)
        replica.catch_up(primary)
        subprocess.run([LAPSE, "--url", replica.url, "promote"], check=True)
        write(2)
        primary.kill()
        write(3)
        events += take(watcher, 75)
        assert watcher.next(timeout=0.05) is None
    assert [event.key for event in events] == [b"k%d" % n for n in range(80)]


def test_a_watch_that_lost_its_node_says_so_and_can_go_on(primary, cache):
    with cache.with_options(timeout=3).watch() as watcher:
        primary.kill()
        with pytest.raises(lapse.UnavailableError, match=primary.address):
            watcher.next(PATIENCE_S)
        primary.restart().run("SET", "k", "v")
        assert watcher.next(PATIENCE_S).key == b"k"


def test_a_position_that_is_gone_is_an_error(new_node, connect):
    node = new_node().start("--appendonly", "no", "--repl-backlog-size", "1mb")
    cache = connect(node.url)
    with cache.watch() as watcher:
        start = watcher.position

    def is_trimmed():
        node.run("SET", "filler", os.urandom(1 << 20))
        try:
            with cache.watch(after=start) as watcher:
                watcher.next(PATIENCE_S)
        except lapse.TrimmedError:
            return True

    wait_until(is_trimmed)
    with pytest.raises(lapse.LostWriteError):
        cache.watch(after=start._replace(epoch_id=start.epoch_id ^ 1))


def test_an_unread_watch_holds_up_no_other_call(cache):
    with cache.watch() as watcher:
        keys = [b"%60000d" % n for n in range(200)]  # Far past HTTP/2's window.
        for key in keys:
            cache.set(key, "v")
        assert [event.key for event in take(watcher, 200)] == keys


def test_closing_a_watcher_ends_its_iteration_on_another_thread(cache):
    with ThreadPoolExecutor() as pool, cache.watch() as watcher:
        events = pool.submit(list, watcher)
    assert events.result() == []


async def test_a_cancelled_wait_loses_no_event(async_cache):
    async with async_cache.watch() as watcher:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(watcher.next(), 0.01)
        await async_cache.set("k", "v")
        assert (await anext(watcher)).key == b"k"
        await async_cache.close()
        with pytest.raises(lapse.ClosedError):
            await anext(watcher)
