import asyncio
import subprocess

import pytest

import lapse
from harness.paths import LAPSE
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.release_only

HELD_BACK = ("CONFIG", "SET", "replica-apply-delay-ms", 3_600_000)


def test_any_one_address_leads_to_every_node(new_node, primary, replica, connect, await_reads_on):
    last = new_node().follow(replica)
    cache = connect(f"lapse://{new_node().address},{last.address}")
    cache.set("k", "v")
    assert primary.run("GET", "k") == b"v"
    await_reads_on(cache, replica)
    await_reads_on(cache, last)
    await_reads_on(cache, new_node().follow(primary))


def test_an_announced_address_that_is_dead_does_no_harm(new_node, connect, await_reads_on):
    nowhere = ("--replica-announce-grpc-port", new_node().grpc_port)
    primary = new_node().start(*nowhere)
    replica = new_node().follow(primary, *nowhere)
    cache = connect(f"{replica.address},{primary.address}")
    assert cache.set("k", "v")
    await_reads_on(cache, replica)


def test_each_read_mode_meets_its_bound(primary, replica, cache, connect, await_reads_on):
    cache.set("k", "old")
    replica.catch_up(primary)
    await_reads_on(cache, replica)
    replica.run(*HELD_BACK)
    writer = cache.session()
    writer.set("k", "new")

    for view in (writer.with_options(read="any"), writer.with_options(read=3600), cache):
        wait_until(lambda view=view: view.get("k") == b"old", "the replica answered")
    wait_until(lambda: cache.command("GET", "k") == b"old", "the replica ran a generic read")
    elsewhere = connect(replica.url).session(str(writer.token))
    for view in (writer, elsewhere, *(cache.with_options(read=read) for read in ("primary", 0))):
        assert view.get("k") == b"new"
        assert view.command("MGET", "k") == [b"new"]


def test_a_replica_that_is_behind_one_session_still_serves_reads_without_a_bound(
    primary, replica, cache, await_reads_on, monkeypatch
):
    monkeypatch.setattr("lapse._request._REPLICA_SKIP_S", 3600)
    cache.set("k", "old")
    replica.catch_up(primary)
    reader = cache.session()
    await_reads_on(reader, replica)
    replica.run(*HELD_BACK)
    cache.set("k", "new")
    wait_until(lambda: cache.get("k") and replica.info()["stale_reads_refused"], "it refused")
    assert [cache.get("k") for _ in range(5)] == [b"new"] * 5
    for view in (reader, cache.with_options(read="any")):
        wait_until(lambda view=view: view.get("k") == b"old", "the replica answered")
    assert replica.info()["stale_reads_refused"] == 1


async def test_sessions_in_one_batch_keep_their_own_bounds(primary, replica, async_cache):
    await async_cache.set("k", "old")
    replica.catch_up(primary)
    replica.run(*HELD_BACK)
    writer = async_cache.session()
    await writer.set("k", "new")
    async with asyncio.timeout(PATIENCE_S):
        other = None
        while other != b"old":
            other, own = await asyncio.gather(async_cache.get("k"), writer.get("k"))
            assert own == b"new"


async def test_10000_reads_see_their_writes_with_replicas_500_ms_behind(new_node, primary):
    replicas = [new_node().follow(primary, "--replica-apply-delay-ms", 500) for _ in range(2)]
    cache = lapse.AsyncClient(replicas[0].url, timeout=PATIENCE_S)

    async def stale_answers(session, key):
        stale = 0
        for n in range(200):
            await session.set(key, n)
            stale += await session.get(key) != b"%d" % n
        return stale

    sessions = [cache if n % 2 else cache.session() for n in range(50)]
    counts = await asyncio.gather(*(stale_answers(s, f"k{n}") for n, s in enumerate(sessions)))
    assert counts == [0] * 50
    # The replicas were asked, and were behind.
    assert sum(replica.info()["stale_reads_refused"] for replica in replicas) > 0
    assert await stale_answers(cache.with_options(read="any"), "unbounded") > 0


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_reads_outlive_a_replica(replica, cache, await_reads_on, fault):
    cache.set("k", "v")
    await_reads_on(cache, replica)
    getattr(replica, fault)()
    assert [cache.get("k") for _ in range(20)] == [b"v"] * 20


def test_reads_outlive_the_primary(primary, replica, cache, await_reads_on):
    cache.set("k", "v")
    await_reads_on(cache, replica)
    primary.kill()
    assert cache.get("k") == b"v"
    with pytest.raises(lapse.UnavailableError):
        cache.with_options(read="primary", timeout=0.3).get("k")


async def test_promotions_under_load_lose_and_repeat_nothing(new_node, primary, replica):
    sibling = new_node().follow(primary)
    cache = lapse.AsyncClient(primary.url, timeout=PATIENCE_S)
    counts = [0] * 20
    stop = False

    async def count_up(worker):
        key = f"n{worker}"
        while not stop:
            if worker % 2:
                async with cache.batch() as batch:
                    sums = [batch.increment(key) for _ in range(5)]
                assert [s.result() - counts[worker] for s in sums] == [1, 2, 3, 4, 5]
                counts[worker] += 5
            else:
                counts[worker] += 1
                assert await cache.increment(key) == counts[worker]
            assert await cache.get(key) == b"%d" % counts[worker]

    async def progress():
        goal = min(counts) + 20
        while min(counts) < goal:
            await asyncio.sleep(0.01)

    async with asyncio.timeout(3 * PATIENCE_S), asyncio.TaskGroup() as group:
        for worker in range(len(counts)):
            group.create_task(count_up(worker))
        for target in (replica, sibling, primary, replica):
            await progress()
            command = [LAPSE, "--url", target.url, "promote"]
            await asyncio.to_thread(subprocess.run, command, check=True)
        await progress()
        stop = True
    assert [int(replica.run("GET", f"n{n}")) for n in range(len(counts))] == counts


def test_a_client_stays_with_a_primary_that_answers(
    new_node, primary, replica, cache, await_reads_on
):
    await_reads_on(cache, replica)
    replica.run("REPLICAOF", "NO", "ONE")
    await_reads_on(cache, new_node().follow(primary))  # So it has asked every node again.
    cache.set("k", "v")
    assert (primary.run("GET", "k"), replica.run("GET", "k")) == (b"v", None)

    primary.kill()
    assert cache.with_options(read="primary").get("k") is None
    cache.set("k", "moved")
    primary.start()
    await_reads_on(cache.session(), new_node().follow(replica))
    cache.set("k", "stayed")
    assert (primary.run("GET", "k"), replica.run("GET", "k")) == (b"v", b"stayed")


def test_a_new_client_takes_the_primary_with_the_newest_epoch(
    primary, replica, connect, monkeypatch
):
    monkeypatch.setattr("lapse._cluster._DISCOVERY_WAIT_S", PATIENCE_S)
    replica.run("REPLICAOF", "NO", "ONE")
    connect(f"{primary.address},{replica.address}").set("k", "v")
    assert (primary.run("GET", "k"), replica.run("GET", "k")) == (None, b"v")


@pytest.mark.parametrize("demoted", [False, True])
def test_an_idle_client_looks_again_before_it_writes(
    primary, replica, connect, monkeypatch, demoted
):
    monkeypatch.setattr("lapse._cluster._REFRESH_S", 0.01)
    monkeypatch.setattr("lapse._cluster._DISCOVERY_WAIT_S", PATIENCE_S)
    cache = connect(primary.url)
    cache.set("k", "old")
    replica.catch_up(primary)
    (cluster,) = cache._pool._clusters.values()
    wait_until(lambda: cluster.primary is None, "it forgot the roles")
    replica.run("REPLICAOF", "NO", "ONE")
    if demoted:
        primary.run("REPLICAOF", "127.0.0.1", replica.port)
    cache.set("k", "new")
    assert replica.run("GET", "k") == (b"new" if demoted else b"old")


@pytest.mark.parametrize(
    "read",
    [
        lambda cache: cache.with_options(read="primary").get("k"),
        lambda cache: cache.session(cache.token).with_options(read="primary").get("k"),
        lambda cache: cache.command("EVAL", "return redis.call('GET', 'k')", 0),
    ],
    ids=["get", "token", "script"],
)
def test_a_demoted_node_answers_no_read_that_asked_for_the_primary(
    primary, replica, cache, await_reads_on, read
):
    cache.set("k", "old")
    replica.catch_up(primary)
    await_reads_on(cache, replica)
    primary.run(*HELD_BACK)
    primary.run("REPLICAOF", "127.0.0.1", replica.port)
    with pytest.raises(lapse.LapseError):
        read(cache.with_options(timeout=0.3))
    replica.run("REPLICAOF", "NO", "ONE")
    replica.run("SET", "k", "new")
    assert read(cache) == b"new"


def test_a_read_on_a_frozen_primary_moves_to_the_next(primary, replica, cache, await_reads_on):
    cache.set("k", "v")
    await_reads_on(cache, replica)
    primary.freeze()
    replica.run("REPLICAOF", "NO", "ONE")
    assert cache.with_options(read="primary").get("k") == b"v"


@pytest.mark.parametrize("writes_first", [False, True])
async def test_a_lost_write_is_reported_once(new_node, primary, replica, writes_first):
    cache = lapse.AsyncClient(f"{primary.address},{replica.address}", timeout=PATIENCE_S)
    kept, lost = cache.session(), cache.session()
    await kept.set("k", "kept")
    replica.catch_up(primary)
    replica.run("REPLICAOF", "127.0.0.1", new_node().port)  # Cuts its link.
    await lost.set("k", "lost")
    primary.kill()
    replica.run("REPLICAOF", "NO", "ONE")
    await cache.with_options(read="primary").get("k")
    if writes_first:  # Their newer tokens must not hide the loss.
        await asyncio.gather(kept.set("other", 1), lost.set("other", 1))

    assert await kept.get("k") == b"kept"
    answers = await asyncio.gather(*(lost.get("k") for _ in range(50)), return_exceptions=True)
    errors = [answer for answer in answers if answer != b"kept"]
    assert [type(error) for error in errors] == [lapse.LostWriteError]
    assert await lost.get("k") == b"kept"
    assert lost.token.epoch_number > 1


def test_the_first_read_reports_a_lost_write_between_two_that_survived(primary, replica, connect):
    cache = connect(f"{primary.address},{replica.address}")
    cache.set("first", "v")
    replica.catch_up(primary)
    replica.stop()
    primary.restart()
    reader = cache.session().with_options(read="primary")
    reader.get("first")  # So that no write goes to a connection that is dead.
    cache.set("lost", "v")
    primary.kill()
    replica.start()
    reader.get("first")
    cache.set("last", "v")
    with pytest.raises(lapse.LostWriteError):
        cache.get("lost")
    assert cache.get("last") == b"v"


def test_a_made_up_token_costs_only_its_own_session_one_error(replica, cache):
    cache.set("k", "v")
    forged = cache.session(cache.token._replace(sequence=2**64 - 1))
    with pytest.raises(lapse.LostWriteError):
        forged.get("k")
    assert (forged.get("k"), cache.get("k")) == (b"v", b"v")
    assert replica.run("LAPSE.AFTER", str(cache.token)) in ("OK", b"OK")
    for text in ("x", "1-2-3", f"{2**64}-{'0' * 16}-1", "9" * 100_000):
        with pytest.raises(ValueError, match="is not a token"):
            cache.session(text)
