"""Commands that wait for a key: who is served, in what order, and when a wait ends."""

import signal
from concurrent.futures import ThreadPoolExecutor

import grpc  # type: ignore[import-untyped, unused-ignore]
import pytest

from harness import rpc
from harness.talk import Talk
from harness.waiting import wait_until

GROUP_READ = "XREADGROUP GROUP g c COUNT 1 BLOCK 0 STREAMS k >"


def block(stack, node, *requests):
    """Returns a connection for each, once all have blocked, one after another."""
    talks = []
    for request in requests:
        before = node.info()["blocked_clients"]
        talks.append(Talk(stack, node.port))
        talks[-1].send(request)
        wait_until(lambda before=before: node.info()["blocked_clients"] > before)
    return talks


def run(node, *commands):
    pipeline = node.redis().pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command.split())
    return pipeline.execute()


@pytest.mark.parametrize(
    ("request_", "pushes", "reply"),
    [
        ("BLPOP other k 0", ["RPUSH k 1 2 3"], lambda n: ["k", n]),
        ("BRPOP k 0", ["LPUSH k 1 2 3"], lambda n: ["k", n]),
        ("BLMOVE k done LEFT RIGHT 0", ["RPUSH k 1 2 3"], lambda n: n),
        ("BLMPOP 0 1 k LEFT", ["RPUSH j 1 2 3", "RENAME j k"], lambda n: ["k", [n]]),
        ("BZPOPMIN k 0", ["ZADD j 1 1 2 2 3 3", "COPY j k"], lambda n: ["k", n, n]),
        ("BLPOP k 0", ["SELECT 1", "RPUSH k 1 2 3", "SWAPDB 0 1"], lambda n: ["k", n]),
    ],
)
def test_waiters_are_served_in_the_order_in_which_they_came(
    stack, primary, request_, pushes, reply
):
    *served, left = block(stack, primary, *[request_] * 4)
    run(primary, *pushes)
    assert [talk.read() for talk in served] == [reply(n) for n in "123"]
    assert left.stays_silent(0.05)


def test_a_newcomer_does_not_overtake(stack, primary):
    [first] = block(stack, primary, "BLPOP k 0")
    second = Talk(stack, primary.port)
    second.send("RPUSH k 1 2", "BLPOP k 0")
    assert (first.read(), second.read(), second.read()) == (["k", "1"], 2, ["k", "2"])


def test_a_client_that_has_gone_takes_nothing(stack, primary):
    pusher = Talk(stack, primary.port)
    for _ in range(20):
        gone, waiting = block(stack, primary, "BLPOP k 0", "BLPOP k 0")
        gone.close()
        assert pusher("RPUSH", "k", "job") == 1
        assert waiting.read() == ["k", "job"]
        wait_until(lambda: primary.info()["blocked_clients"] == 0)


def test_only_what_a_transaction_leaves_ends_a_wait(stack, primary):
    of_set, of_list = block(stack, primary, "BZPOPMIN k 0", "BLPOP k 0")
    run(primary, "MULTI", "RPUSH k lost", "DEL k", "SET k text", "EXEC")
    undone = "redis.call('del', 'k') redis.call('rpush', 'k', 'undone') return ('x'):rep(1e15)"
    assert Talk(stack, primary.port)("EVAL", undone, 0).startswith("-ERR Script stopped")
    run(primary, "DEL k", "RPUSH k kept")
    assert of_list.read() == ["k", "kept"]
    assert of_set.stays_silent(0.05)


def test_a_timeout_and_client_unblock_end_a_wait(stack, primary):
    talk, operator = Talk(stack, primary.port), Talk(stack, primary.port)
    number = talk("CLIENT", "ID")
    assert talk("BLPOP", "k", 0.01) == "*-1"
    assert operator("CLIENT", "UNBLOCK", number) == 0
    for how, reply in (
        ("TIMEOUT", "*-1"),
        ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK"),
    ):
        talk.send("BLPOP k 0", "PING")
        wait_until(lambda how=how: operator("CLIENT", "UNBLOCK", number, how) == 1)
        assert (talk.read(), talk.read()) == (reply, "+PONG")


def test_a_change_of_role_releases_those_who_would_write(stack, primary, new_node):
    [talk] = block(stack, primary, "BLPOP k 0")
    primary.run("REPLICAOF", "127.0.0.1", new_node().start().port)
    assert talk.read().startswith("-UNBLOCKED force unblock")


def test_a_long_script_keeps_a_waiter_waiting(stack, node):
    node.start("--lua-time-limit", 50)
    [talk] = block(stack, node, "BLPOP k 0")
    work = "local began = os.clock() while os.clock() < began + 0.4 do end"
    node.run("EVAL", f"redis.call('rpush', 'k', 'job') {work}", 0)
    assert talk.read() == ["k", "job"]


def test_a_call_over_grpc_waits_and_a_cancelled_one_takes_nothing(stack, primary):
    channel = stack.enter_context(rpc.open_channel(primary.address))
    request = rpc.request("CacheService/Command", arguments=[b"BLPOP", b"k", b"0"])
    call = channel.unary_unary("/lapse.v1.CacheService/Command")
    cancelled = call.future(request)
    with pytest.raises(grpc.FutureTimeoutError):
        cancelled.result(timeout=0.2)
    cancelled.cancel()
    # On the same connection this follows the cancellation.
    rpc.call(channel, "CacheService/Get", key=b"other")
    waiting = call.future(request)
    primary.run("RPUSH", "k", "the job")
    assert b"the job" in waiting.result(timeout=10)


def test_every_reader_of_a_stream_hears_on_a_replica_too(stack, primary, replica):
    primary.run("XADD", "k", 1, "n", "old")
    replica.catch_up(primary)
    far, *near = block(stack, primary, *[f"XREAD BLOCK 0 STREAMS k {id_}" for id_ in "9$$"])
    near += block(stack, replica, "XREAD BLOCK 0 STREAMS k $")
    primary.run("XADD", "k", 2, "n", "new")
    assert [talk.read() for talk in near] == [[["k", [["2-0", ["n", "new"]]]]]] * 3
    assert far.stays_silent(0.05)


def test_each_group_gets_an_entry_once(stack, primary):
    run(primary, "XGROUP CREATE k g $ MKSTREAM", "XGROUP CREATE k h $")
    talks = block(stack, primary, GROUP_READ, GROUP_READ, GROUP_READ.replace(" g ", " h "))
    run(primary, "XADD k 1 n 1", "XADD k 2 n 2")
    assert [talk.read()[0][1][0][0] for talk in talks] == ["1-0", "2-0", "1-0"]


@pytest.mark.parametrize(
    ("change", "error"),
    [("DEL k", "-UNBLOCKED"), ("FLUSHALL", "-UNBLOCKED"), ("XGROUP DESTROY k g", "-NOGROUP")],
)
def test_readers_of_a_group_that_goes_are_told(stack, primary, change, error):
    run(primary, "XGROUP CREATE k g $ MKSTREAM")
    talks = block(stack, primary, GROUP_READ, GROUP_READ)
    run(primary, change)
    assert [talk.read().split()[0] for talk in talks] == [error, error]


def test_workers_do_each_job_once_and_the_group_outlasts_a_restart(primary, replica, lapse):
    jobs = 1500
    run(primary, "XGROUP CREATE k g $ MKSTREAM")

    def work(name):
        client, done = primary.redis(), []
        while True:
            [(_, [(id_, fields)])] = client.xreadgroup("g", name, {"k": ">"}, count=1, block=0)
            if b"stop" in fields:
                return done
            done.append(int(fields[b"n"]))
            if done[-1] % 3:
                client.xack("k", "g", id_)

    with ThreadPoolExecutor(4) as threads:
        workers = [threads.submit(work, name) for name in "abcd"]
        run(
            primary,
            *(f"XADD k * n {n}" for n in range(jobs)),
            "BGREWRITEAOF",
            *["XADD k * stop 1"] * 4,
        )
        assert sorted(n for worker in workers for n in worker.result()) == list(range(jobs))
    replica.catch_up(primary)
    assert b"equals" in lapse.run("verify", LAPSE_URL=primary.url).out
    before = primary.redis().xpending("k", "g")
    assert before["pending"] == jobs // 3 + 4
    assert replica.redis().xpending("k", "g") == before
    assert primary.restart(signal.SIGKILL).redis().xpending("k", "g") == before
