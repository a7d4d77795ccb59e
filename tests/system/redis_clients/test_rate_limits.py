"""The `limits` package, whose strategies are Lua scripts."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from limits import parse
from limits.storage import storage_from_string
from limits.strategies import STRATEGIES

from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


@pytest.fixture(params=sorted(STRATEGIES))
def limiter(request, primary):
    return STRATEGIES[request.param](storage_from_string(f"redis://127.0.0.1:{primary.port}"))


def test_threads_together_get_no_more_than_the_limit(limiter, primary):
    limit = parse("20/day")
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: limiter.hit(limit, "ann"), range(60))) == 20
    assert limiter.hit(limit, "bob", cost=5)
    assert [limiter.get_window_stats(limit, who).remaining for who in ("ann", "bob")] == [0, 15]
    assert not limiter.test(limit, "ann")
    limiter.clear(limit, "ann")
    assert limiter.hit(limit, "ann")
    assert limiter.storage.check()
    assert limiter.storage.reset() == 2
    assert primary.run("DBSIZE") == 0


def test_a_limit_lifts_and_its_keys_go_from_a_replica_too(limiter, primary, replica):
    limit = parse("1/second")
    wait_until(lambda: not limiter.hit(limit, "ann"))
    wait_until(lambda: limiter.hit(limit, "ann"))
    replica.catch_up(primary)
    wait_until(lambda: replica.run("DBSIZE") == 0)
