"""LAPSE_SEED=N gives other random requests."""

import itertools
import os
import signal
from random import Random

import pytest

from differential.comparison import Comparison, MismatchError, contents
from differential.differences import PAGE, RULES, SERVERS, allowed_beside, listed
from differential.generator import Generator
from differential.grammar import Grammar
from differential.wire import ask
from harness import raw
from harness.paths import BUILD
from harness.peers import REDIS_7, start_peer

GRAMMAR = Grammar()
SEED = int(os.environ.get("LAPSE_SEED", "0"))
STEPS_BETWEEN_DATA_CHECKS = 1000

NOT_DRAWN = {
    "bgrewriteaof": "compacts Lapse's log, where Redis forks",
    "bgsave": "compacts Lapse's log, where Redis forks",
    "save": "compacts Lapse's log, where Redis writes an RDB file",
    "lastsave": "tells each server's own time",
    "info": "tells of each server itself",
    "role": "tells of each server itself",
    "wait": "counts replicas, and only Lapse has one here",
    "latency": "has only LATEST, which tells of each server itself",
    "slowlog": "depends on speed, and test_slowlog.py compares it",
    "time": "tells each server's own time",
    "reset": "leaves RESP3, so it has a test of its own here",
    "quit": "ends the connection",
    "shutdown": "ends the server",
    "replicaof": "starts another protocol than Redis's",
    "slaveof": "starts another protocol than Redis's",
    "sentinel": "is unknown to a Redis that holds data",
    "lapse.after": "is Lapse's own",
    "lapse.position": "is Lapse's own",
    "lapse.staleness": "is Lapse's own",
}

every_server = pytest.mark.parametrize("server", SERVERS)
both_protocols = pytest.mark.parametrize("protocol", [2, 3])


def step(text):
    return GRAMMAR.draw(text, Random(0))


@pytest.fixture
def connect(stack):
    def connect(port, protocol=2):
        connection = stack.enter_context(raw.connect(port))
        [greeting] = ask(connection, step(f"HELLO {protocol}"))
        assert greeting.kind == "*%"[protocol - 2]
        return connection

    return connect


@pytest.fixture
def peer(stack, tmp_path, server):
    return start_peer(stack, tmp_path, server)


@every_server
@both_protocols
def test_random_requests_get_the_same_replies_and_leave_the_same_data(
    peer, primary, replica, connect, server, protocol
):
    commands = 110_000 if server == REDIS_7 else 25_000
    if BUILD.name != "release":
        commands //= 10
    ours, copy = connect(primary.port, protocol), connect(replica.port, protocol)
    comparison = Comparison(ours, connect(peer, protocol), allowed_beside(server))
    steps = iter(Generator(GRAMMAR, f"{SEED} {server} {protocol}"))
    keys = 0
    while comparison.commands_sent < commands:
        comparison.run(list(itertools.islice(steps, STEPS_BETWEEN_DATA_CHECKS)))
        keys += comparison.check_data()
        replica.catch_up(primary)
        assert contents(copy) == contents(ours)
    assert keys > commands / 200

    before = contents(connect(primary.port))
    assert contents(connect(primary.restart(signal.SIGKILL).port)) == before


@every_server
@both_protocols
def test_edge_cases_get_the_same_replies(peer, primary, connect, server, protocol):
    ours, theirs = connect(primary.port, protocol), connect(peer, protocol)
    Comparison(ours, theirs, allowed_beside(server)).run(GRAMMAR.edge_cases)


@every_server
@both_protocols
def test_reset_ends_the_same_things(peer, primary, connect, server, protocol):
    comparison = Comparison(connect(primary.port, protocol), connect(peer, protocol), allowed=[])
    comparison.run([step("SELECT 3; CLIENT SETNAME a; WATCH k; SET k v; MULTI; DEL k; RESET")])
    comparison.run([step("GET k; CLIENT GETNAME; MULTI; EXEC; SUBSCRIBE a; RESET; PUBLISH a b")])


def test_replies_that_redis_7_cannot_confirm_are_as_written(primary, connect):
    lapse = connect(primary.port)
    replies = [ask(lapse, case) for case in GRAMMAR.edge_cases]
    given = {(case, index): str(replies[case][index]) for case, index in GRAMMAR.fixed_replies}
    assert given == GRAMMAR.fixed_replies != {}


@pytest.mark.release_only
def test_every_command_is_drawn_or_has_a_reason(primary, connect):
    [table] = ask(connect(primary.port), step("COMMAND LIST"))
    steps = itertools.islice(Generator(GRAMMAR, "any"), 30_000)
    drawn = {request[0].decode().lower() for each in steps for request in each}
    assert {name.value.decode() for name in table.value} - drawn - set(NOT_DRAWN) == set()
    assert drawn & set(NOT_DRAWN) == set()


@pytest.mark.release_only
def test_every_allowed_difference_is_on_the_page():
    assert set(RULES) <= set(listed())


@pytest.mark.release_only
@every_server
def test_the_page_says_truly_which_servers_differ(peer, primary, connect, server):
    comparison = Comparison(connect(primary.port), connect(peer), allowed=[])
    differing = []
    for example in listed():
        try:
            comparison.run([step("FLUSHALL"), step(example)])
        except MismatchError:
            differing.append(example)
    assert differing == [example for example, servers in listed().items() if server in servers]


@pytest.mark.release_only
@every_server
def test_the_page_names_every_command_that_lapse_lacks(peer, primary, connect):
    lapse = connect(primary.port)
    ours, theirs = (ask(each, step("COMMAND LIST"))[0].value for each in (lapse, connect(peer)))
    unnamed = []
    for name in sorted(each.value for each in set(theirs) - set(ours) if b"|" not in each.value):
        [error] = ask(lapse, [[name]])
        feature = error.value.decode().partition("as Lapse lacks ")[2]
        if (feature or f"`{name.decode().upper()}`") not in " ".join(PAGE.split()):
            unnamed.append((name, feature))
    assert unnamed == []


@pytest.mark.release_only
@pytest.mark.parametrize("server", [REDIS_7])
@pytest.mark.parametrize(
    "change",
    [
        "SET text other KEEPTTL",
        "PERSIST text",
        "PEXPIREAT text 4102444800001",
        "EXPIRE hash 9000000",
        "HSET hash a 2 b 1",
        "SADD set c",
        "LMOVE list list LEFT RIGHT",
        "ZINCRBY zset 1e-15 a",
        "DEL list",
        "SELECT 15; SET extra 1",
    ],
)
def test_a_small_change_to_one_side_is_noticed(peer, primary, connect, server, change):
    comparison = Comparison(connect(primary.port), connect(peer), allowed_beside(server))
    comparison.run([step("SET text v PXAT 4102444800000; HSET hash a 1 b 2; EXPIRE hash 5000000")])
    comparison.run([step("SADD set a b; RPUSH list a b; ZADD zset 1 a")])
    assert comparison.check_data() == 5
    before = contents(connect(primary.port))
    ask(connect(primary.port), step(change))
    assert contents(connect(primary.port)) != before
    with pytest.raises(MismatchError):
        comparison.check_data()
