"""Clients find the new primary by themselves."""

import subprocess
from contextlib import suppress

import pytest
import redis
from redis.sentinel import Sentinel

import lapse
from harness.paths import BUILD
from harness.relay import Link
from harness.talk import Talk
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.release_only

GUARDED = ("--requirepass", "hunter2", "--masterauth", "hunter2")


def python_writer(stack, url):
    client = stack.enter_context(lapse.Client(url))

    def write(key):
        try:
            client.set(key, "value")
        except lapse.OutcomeUnknownError:
            return "unknown"
        return "written"

    return write


def cpp_writer(stack, url):
    pipe = subprocess.PIPE
    command = [BUILD / "bin/sdk_writer", url]
    process = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))

    def write(key):
        print(key, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    return write


def test_a_primary_without_its_lease_answers_only_the_reads_that_chose_a_replica(cluster, stack):
    fenced = cluster.add(lease_s=2, relayed=True)
    barred = cluster.add("--replica-priority", 0)
    cluster.begin(size=2)
    cache = stack.enter_context(lapse.Client(fenced.url, timeout=PATIENCE_S))
    cache.set("key", "value")
    barred.kill()  # It stays registered, and gives no promise.
    fenced.to_etcd.set(Link.SILENT)
    wait_until(lambda: not fenced.leads(), "its lease ran out")
    for view in (cache, cache.session(), cache.with_options(read="any")):
        assert view.get("key") == b"value"
    with pytest.raises(lapse.UnavailableError):
        cache.with_options(read="primary", timeout=0.3).get("key")


def test_the_sdks_follow_given_only_the_first_primary(cluster, stack):
    fenced = cluster.add(lease_s=2, relayed=True)
    for _ in range(2):
        cluster.add()
    cluster.begin()
    url = f"{fenced.url}?timeout={PATIENCE_S}"
    writers = {"python": python_writer(stack, url), "cpp": cpp_writer(stack, url)}

    def write_all(step, *, sure=False):
        """A write that meets a closing connection may be in doubt. The next one is not."""
        for name, write in writers.items():
            outcome = write(f"{name} {step}")
            if outcome == "unknown" and not sure:
                outcome = write(f"{name} {step}")
            assert outcome == "written"

    def expect_keys(primary, step):
        assert primary.run("EXISTS", *(f"{name} {step}" for name in writers)) == len(writers)

    write_all("first")
    fenced.to_etcd.set(Link.SILENT)
    wait_until(lambda: not fenced.leads(), "its lease ran out")
    write_all("fenced")
    survivors = cluster.others(fenced)
    expect_keys(cluster.settle(survivors), "fenced")
    fenced.kill()

    (successor,) = cluster.others(cluster.settle())
    successor.promote()
    write_all("planned", sure=True)
    expect_keys(successor, "planned")

    cluster.settle()
    cluster.crash(successor)
    write_all("crashed")
    expect_keys(cluster.settle(), "crashed")


@pytest.mark.parametrize(("flags", "protocol"), [((), 2), (GUARDED, 3)])
def test_redis_py_follows_through_sentinel(cluster, stack, flags, protocol):
    old, new, other = cluster.begin(*flags).nodes
    options = {"password": old.password, "protocol": protocol, "socket_timeout": PATIENCE_S}
    addresses = [("127.0.0.1", node.port) for node in cluster.nodes]
    sentinel = Sentinel(addresses, sentinel_kwargs=options, **options)
    stack.enter_context(sentinel)
    writer = stack.enter_context(sentinel.master_for(cluster.name))
    reader = stack.enter_context(sentinel.slave_for(cluster.name))

    def write(value):
        with suppress(redis.ConnectionError):
            return writer.set("key", value)

    wait_until(lambda: len(sentinel.discover_slaves(cluster.name)) == 2, "both were listed")
    assert sentinel.discover_master(cluster.name) == addresses[0]
    assert write("first")
    wait_until(lambda: reader.get("key") == b"first", "a replica had it")
    assert reader.info()["role"] == "slave"

    new.promote()
    wait_until(lambda: write("second"), "it had followed")
    assert new.run("GET", "key") == b"second"

    old.stop()
    cluster.settle()
    cluster.crash(new)
    wait_until(lambda: write("third"), "it had followed")
    assert other.run("GET", "key") == b"third"


def test_every_node_answers_as_a_sentinel_and_tells_of_a_switch(cluster, stack):
    old, new, _ = cluster.begin().nodes
    listeners = [Talk(stack, node.port) for node in cluster.nodes]
    for listener in listeners:
        listener("SUBSCRIBE", "+switch-master")
    new.promote()
    message = f"{cluster.name} 127.0.0.1 {old.port} 127.0.0.1 {new.port}"
    for listener in listeners:
        assert listener.read() == ["message", "+switch-master", message]
        assert listener("PING") == ["pong", ""]

    for node in cluster.nodes:
        talk, client = Talk(stack, node.port), node.redis()
        assert client.sentinel_get_master_addr_by_name(cluster.name, return_responses=True) == (
            b"127.0.0.1",
            new.port,
        )
        master = client.sentinel_master(cluster.name, return_responses=True)
        assert (master["port"], master["num-slaves"], master["config-epoch"]) == (new.port, 2, 2)
        replicas = {int(fields[5]) for fields in talk("SENTINEL", "REPLICAS", cluster.name)}
        assert replicas == {other.port for other in cluster.others(new)}
        peers = {int(fields[5]) for fields in talk("SENTINEL", "SENTINELS", cluster.name)}
        assert peers == {other.port for other in cluster.others(node)}
        assert talk("SENTINEL", "MYID") == node.status().run_id
        assert talk("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "other") == "*-1"
        assert talk("SENTINEL", "MASTER", "other") == "-ERR No such master with that name"
        assert talk("SENTINEL", "REMOVE", cluster.name).startswith("-ERR unknown subcommand")


def test_a_replaced_primary_hangs_up_on_the_writers_that_it_had(cluster, stack):
    old, new = cluster.begin(size=2).nodes
    script = "return redis.call('SET', 'key', 'value')"
    writes = [("SET", "key", "value"), ("PUBLISH", "news", "hello")]
    writes += [("EVAL", script, 0), ("EVAL", "#!lua\n" + script, 0)]
    early = {write: Talk(stack, old.port) for write in writes}
    assert [talk(*write) for write, talk in early.items()] == ["+OK", 0, "+OK", "+OK"]
    new.promote()
    cluster.settle()
    assert [talk.rest() for talk in early.values()] == [b""] * len(writes)
    late = Talk(stack, old.port)
    assert late("PUBLISH", "news", "hello") == 0
    assert late("SET", "key", "again").startswith("-READONLY")
    assert late("GET", "key") == "value"


def test_a_script_that_outlasts_the_lease_deposes_no_one(cluster):
    node = cluster.add("--lua-time-limit", 8000, lease_s=6)
    cluster.begin(size=1)
    runaway, operator = node.redis().connection_pool.get_connection(), node.redis()
    operator.ping()
    runaway.send_command("EVAL", "while true do end", 0)
    # It waits for the script while it holds the lock of the options.
    while not runaway.can_read():
        operator.config_set("hz", 10)
    with pytest.raises(redis.ResponseError, match="lua-time-limit"):
        runaway.read_response()
    assert node.run("SET", "key", "value")
    assert node.election().epoch_number == 1


def test_a_busy_primary_undoes_its_script_to_hand_over(cluster, stack):
    old, new = cluster.begin("--lua-time-limit", 100, size=2).nodes
    script = "redis.call('SET', 'half', 1) while true do end"
    Talk(stack, old.port).send(["EVAL", script, 0])
    wait_until(lambda: "past lua-time-limit" in old.output(), "the script had written")
    assert old.leads()
    new.promote()
    assert (cluster.settle(), new.cause()) == (new, "PLANNED")
    assert new.run("EXISTS", "half") == old.run("EXISTS", "half") == 0


def test_without_a_primary_clients_are_told_why(cluster, stack, primary):
    node = cluster.add()
    node.await_report("obstacle", "waiting a moment for other nodes")
    assert Talk(stack, node.port)("SENTINEL", "GET-MASTER-ADDR-BY-NAME", cluster.name) == (
        "-IDONTKNOW the cluster has no primary: waiting a moment for other nodes"
    )
    client = stack.enter_context(lapse.Client(node.url, timeout=0.5))

    def names_the_cause():
        with pytest.raises(lapse.UnavailableError) as failure:
            client.set("key", "value")
        return f"{node.address} is a replica, and knows no primary" in str(failure.value)

    wait_until(names_the_cause, "the SDK had heard from the node in time")
    assert Talk(stack, primary.port)("SENTINEL", "MASTERS").endswith("has no etcd-endpoints")
