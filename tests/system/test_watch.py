"""What watchers may cost a node."""

import grpc
import pytest

from harness import rpc
from harness.waiting import wait_until

MEGABYTE = 1 << 20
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


def test_watches_past_the_limit_are_refused_until_one_ends(primary):
    with rpc.open_channel(primary.address) as channel:
        watches = []
        for _ in range(256):
            watches.append(rpc.call(channel, WATCH))
            next(watches[-1])
        with pytest.raises(grpc.RpcError, match="a node takes 256 watches"):
            next(rpc.call(channel, WATCH))
        assert primary.call("AdminService/Status").header.role

        def is_taken():
            try:
                return next(rpc.call(channel, WATCH))
            except grpc.RpcError:
                return None

        watches.pop().cancel()
        wait_until(is_taken, "a watch was taken again")
