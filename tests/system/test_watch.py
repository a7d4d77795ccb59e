"""What watchers may cost a node."""

from pathlib import Path

import grpc
import pytest

from harness import rpc
from harness.waiting import wait_until

MEGABYTE = 1 << 20
WATCH_BYTES = 20 << 10  # What a node counts for each.
WATCH = "WatchService/Watch"


@pytest.mark.release_only
def test_a_watcher_that_does_not_read_costs_no_memory_and_misses_nothing(primary):
    client = primary.redis()
    key, rounds, writes = b"k" * 4096, 100, 250

    def write():
        pipeline = client.pipeline(transaction=False)
        for _ in range(writes):
            pipeline.set(key, "v")
        pipeline.execute()

    write()
    with rpc.open_channel(primary.address) as channel:
        watch = rpc.call(channel, WATCH)
        next(watch)
        before = primary.info()["used_memory_rss"]
        for _ in range(rounds):
            write()
        # The events that wait come to 100 MB.
        assert primary.info()["used_memory_rss"] - before < 20 * MEGABYTE
        seen = 0
        while seen < rounds * writes:
            seen += len(next(watch).events)
        assert seen == rounds * writes


def threads_of(node):
    return len(list(Path(f"/proc/{node.process.pid}/task").iterdir()))


@pytest.mark.release_only
def test_ten_thousand_watches_on_one_connection_hold_no_thread_and_hear_their_own_keys(primary):
    count = 10_000
    threads, before = threads_of(primary), primary.info()["used_memory_rss"]
    with rpc.open_channel(primary.address) as channel:
        watches = [rpc.call(channel, WATCH, prefix=b"%d:" % number) for number in range(count)]
        for watch in watches:
            next(watch)
        assert threads_of(primary) - threads < 10
        assert primary.info()["used_memory_rss"] - before < count * WATCH_BYTES
        primary.redis().mset({f"{number}:key": "v" for number in range(count)})
        for number, watch in enumerate(watches):
            events = next(response.events for response in watch if response.events)
            assert [event.key for event in events] == [b"%d:key" % number]


def test_watches_past_the_limit_are_refused_until_one_ends(node):
    primary = node.start("--machine-memory", "50mb")
    with rpc.open_channel(primary.address) as channel:
        watches = []
        for _ in range(256):
            watches.append(rpc.call(channel, WATCH))
            next(watches[-1])
        with pytest.raises(grpc.RpcError, match=r"256 watches .* fill the 5 MiB"):
            next(rpc.call(channel, WATCH))
        assert primary.call("AdminService/Status").header.role

        def is_taken():
            try:
                return next(rpc.call(channel, WATCH))
            except grpc.RpcError:
                return None

        watches.pop().cancel()
        wait_until(is_taken, "a watch was taken again")
