"""What sentinel-port answers and publishes, and what real clients make of it."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import redis
from redis.sentinel import Sentinel

from harness.peers import start_peer
from harness.ports import reserve_ports
from harness.relay import Link
from harness.sentinel import Sentinels, fields_of
from harness.talk import Talk
from harness.waiting import PATIENCE_S, wait_until

GUARDED = ("--requirepass", "hunter2", "--masterauth", "hunter2")
CLIENTS = Path(__file__).with_name("sentinel_clients")
GONE = "s_down,slave,disconnected err"


@pytest.fixture
def sentinels(stack, cluster):
    return Sentinels(stack, cluster)


def listen(talk):
    """Returns a function that reads events until it has seen the given ones, in any order."""
    assert talk("PSUBSCRIBE", "*") == ["psubscribe", "*", 1]

    def expect(*events):
        missing = set(events)
        while missing:
            missing.discard(" ".join(talk.read()[2:]))

    return expect


def of_replica(cluster, node, primary):
    address = f"127.0.0.1:{node.port} 127.0.0.1 {node.port}"
    return f"slave {address} @ {cluster.name} 127.0.0.1 {primary.port}"


def start_redis_sentinels(stack, home, name):
    """Two that watch a primary and its replica. Returns a connection to the first."""
    primary, replica = (start_peer(stack, home) for _ in range(2))
    Talk(stack, replica)("REPLICAOF", "127.0.0.1", primary)
    wait_until(lambda: "slave0" in Talk(stack, primary)("INFO"), "Redis had its replica")
    ports = [reserve_ports(stack) for _ in range(2)]
    for port in ports:
        config, log = home / f"{port}.conf", home / f"{port}.log"
        lines = ["bind 127.0.0.1", f"port {port}", f"dir {home}", f"logfile {log}"]
        config.write_text("\n".join([*lines, f"sentinel monitor {name} 127.0.0.1 {primary} 1\n"]))
        command = ["setpriv", "--pdeathsig", "KILL", "redis-server", config, "--sentinel"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
    log = home / f"{ports[0]}.log"
    wait_until(lambda: log.exists() and "+sentinel" in log.read_text(), "they had met")
    return Talk(stack, ports[0])


@pytest.mark.release_only
def test_answers_have_the_fields_of_redis_sentinel_in_its_order(
    cluster, sentinels, stack, tmp_path
):
    primary, _ = sentinels.begin(size=2)
    name = cluster.name
    ours, theirs = sentinels.talk(primary), start_redis_sentinels(stack, tmp_path, name)
    assert ours("SENTINEL", "MASTER", name)[::2] == theirs("SENTINEL", "MASTER", name)[::2]
    for words in (["MASTERS"], ["REPLICAS", name], ["SLAVES", name], ["SENTINELS", name]):
        (our_fields,), (their_fields,) = ours("SENTINEL", *words), theirs("SENTINEL", *words)
        assert our_fields[::2] == their_fields[::2]
    same = ["PING", "ROLE", "GET key", "SELECT 0", "AUTH hunter2", "AUTH default hunter2"]
    same += [f"SENTINEL CKQUORUM {name}", "SENTINEL GET-MASTER-ADDR-BY-NAME other"]
    same += [f"SENTINEL {each} other" for each in ("MASTER", "REPLICAS", "CKQUORUM", "FAILOVER")]
    for request in same:
        assert ours(*request.split()) == theirs(*request.split())
    our_info, their_info = ours("INFO", "sentinel"), theirs("INFO", "sentinel")
    their_port = theirs("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)[1]
    assert our_info == their_info.replace(f":{their_port},", f":{primary.port},")
    our_hello, their_hello = fields_of(ours("HELLO")), fields_of(theirs("HELLO"))
    assert (list(our_hello), our_hello["mode"]) == (list(their_hello), their_hello["mode"])


def test_the_port_gives_addresses_without_the_password_and_reaches_no_data(
    cluster, sentinels, stack
):
    (node,) = sentinels.begin(*GUARDED, size=1)
    data, talk = Talk(stack, node.port), sentinels.talk(node)
    assert [data("AUTH", "hunter2"), data("SET", "key", "value")] == ["+OK", "+OK"]
    assert data("SENTINEL", "MASTERS").startswith("-ERR unknown command 'SENTINEL'")
    assert "redis_mode:standalone" in data("INFO")

    allowed = talk("COMMAND", "LIST")
    assert {"sentinel", "subscribe"} < set(allowed)
    for step in (["AUTH", "default", "hunter2"], ["RESET"]):
        assert talk(*step).startswith("+")
        assert sentinels.ask(node, "GET-MASTER-ADDR-BY-NAME") == ["127.0.0.1", str(node.port)]
        for command in set(data("COMMAND", "LIST")) - set(allowed):
            assert talk(command, "key").startswith("-ERR unknown command")
    info = talk("INFO", "everything")
    assert "redis_mode:sentinel" in info
    assert [line for line in info.splitlines() if "#" in line] == [
        "# Server",
        "# Clients",
        "# Sentinel",
    ]
    assert f":{node.port} " not in talk("CLIENT", "LIST")
    assert talk("CLIENT", "KILL", "LADDR", f"127.0.0.1:{node.port}") == 0
    assert talk("SENTINEL", "FAILOVER", cluster.name).startswith("-NOPERM")

    assert talk("PSUBSCRIBE", "*") == ["psubscribe", "*", 1]
    assert [data("PUBLISH", channel, "secret") for channel in ("news", "+switch-master")] == [0, 0]
    data("CLIENT", "KILL", "TYPE", "pubsub")
    assert talk("PING") == ["pong", ""]


def test_the_port_has_its_own_password_and_limits(sentinels, stack):
    (node,) = sentinels.begin(*GUARDED, size=1)
    talk = sentinels.talk(node)
    assert talk("PING") == "+PONG"
    assert talk("COMMAND", "DOCS", *["sentinel"] * 1000).startswith("-TOOBIG")
    assert "so many subscriptions" in talk("PSUBSCRIBE", *(f"{n}*" for n in range(200)))
    # Lettuce subscribes to more at once than a client may before it logs in.
    assert talk("SUBSCRIBE", *range(20)) == ["subscribe", "0", 1]
    flood = sentinels.talk(node)
    assert "too much was sent" in flood("PING", "x" * (1 << 20))

    data = Talk(stack, node.port)
    data("AUTH", "hunter2")
    assert data("CONFIG", "SET", "sentinel-requirepass", "sesame", "maxclients", 1) == "+OK"
    assert sentinels.talk(node).read() == "-ERR max number of clients reached"
    talk.close()

    def admitted():
        other = sentinels.talk(node)
        with suppress(ConnectionError, EOFError):
            return other("PING").startswith("-NOAUTH") and other

    other = wait_until(admitted, "there was room, though the data's port is full")
    assert other("AUTH", "hunter2").startswith("-WRONGPASS")
    assert other("AUTH", "sesame") == "+OK"
    assert other("SENTINEL", "FAILOVER", other("ROLE")[1][0]).startswith("-NOGOODSLAVE")
    assert data("AUTH", "sesame").startswith("-WRONGPASS")
    data("CONFIG", "SET", "maxclients", 100)


def test_the_port_answers_while_a_script_holds_the_data(sentinels, stack):
    (node,) = sentinels.begin("--io-threads", 1, "--lua-time-limit", 0, size=1)
    Talk(stack, node.port).send(["EVAL", "redis.log(3, 'spinning') while true do end", 0])
    stack.callback(node.kill)
    wait_until(lambda: "spinning" in node.output(), "the script had begun")
    sentinels.await_primary(node, node)
    assert "status=ok" in sentinels.talk(node)("INFO")


def test_the_port_is_refused_where_it_could_not_work(cluster, node):
    assert "needs etcd-endpoints" in node.refusal("--sentinel-port", node.port + 1)
    flags = ("--etcd-endpoints", cluster.etcd.url, "--cluster-name", cluster.name)
    assert "port and sentinel-port are both" in node.refusal(*flags, "--sentinel-port", node.port)


def test_a_broken_link_a_death_and_a_return_are_shown_and_published(cluster, sentinels):
    primary = sentinels.add(relayed=True)
    lenient, strict = sentinels.add(), sentinels.add("--replica-serve-stale-data", "no")
    sentinels.begin()
    expect = listen(sentinels.talk(primary))
    of_lenient, of_strict = (of_replica(cluster, each, primary) for each in (lenient, strict))

    primary.from_replicas.set(Link.REFUSING)
    expect(f"+sdown {of_strict}")
    sentinels.await_replicas(primary, {lenient.port: "slave err", strict.port: "s_down,slave err"})
    assert sentinels.talk(strict)("PING") == "+PONG"
    assert sentinels.ask(primary, "FAILOVER").startswith("-NOGOODSLAVE")
    primary.from_replicas.set(Link.OPEN)
    expect(f"-sdown {of_strict}", f"+slave-reconf-done {of_lenient}")

    def of_sentinel():
        address = f"127.0.0.1 {sentinels.ports[lenient]}"
        run_id = lenient.status().run_id
        return f"sentinel {run_id} {address} @ {cluster.name} 127.0.0.1 {primary.port}"

    farewell = f"+sdown {of_sentinel()}"
    cluster.crash(lenient)
    expect(f"+sdown {of_lenient}", farewell)
    assert sentinels.ask(primary, "CKQUORUM").startswith("+OK 2 usable")
    # It never saw the dead node alive.
    late = sentinels.add()
    expect(f"+slave {of_replica(cluster, late, primary)}")
    well = {strict.port: "slave ok", late.port: "slave ok"}
    sentinels.await_replicas(late, well | {lenient.port: GONE})
    lenient.restart()
    expect(f"-sdown {of_lenient}", f"-sdown {of_sentinel()}")


def test_an_election_is_published_and_the_last_primary_is_named_meanwhile(cluster, sentinels):
    old, new = sentinels.add(), sentinels.add("--replica-priority", 0)
    sentinels.begin(size=2)
    expect = listen(sentinels.talk(new))
    cluster.crash(old)
    of_old = f"master {cluster.name} 127.0.0.1 {old.port}"
    expect(f"+sdown {of_old}", f"+odown {of_old}")
    sentinels.await_primary(new, old, "s_down,o_down,master,disconnected")
    assert "status=odown" in sentinels.talk(new)("INFO")
    assert sentinels.ask(new, "GET-MASTER-ADDR-BY-NAME") == ["127.0.0.1", str(old.port)]
    new.run("CONFIG", "SET", "replica-priority", 1)
    switch = f"+switch-master {cluster.name} 127.0.0.1 {old.port} 127.0.0.1 {new.port}"
    expect("+new-epoch 2", switch)
    sentinels.await_primary(new, new)


def test_failover_switches_to_the_replica_with_the_best_priority(cluster, sentinels):
    old, *_, best = (sentinels.add("--replica-priority", each) for each in (1, 0, 20, 10))
    sentinels.begin(size=4)
    old.run("SET", "key", "value")
    assert sentinels.ask(old, "FAILOVER") == "+OK"
    sentinels.await_primary(old, best)
    assert cluster.settle() is best
    assert (best.cause(), best.run("GET", "key")) == ("PLANNED", b"value")


def test_announced_addresses_are_given_and_an_unannounced_replica_is_not(cluster, sentinels):
    primary = sentinels.add()
    sentinels.begin(size=1)
    flags = ["--replica-announce-ip", "127.0.0.3", "--replica-announce-port", 6400]
    flags += ["--sentinel-announce-ip", "127.0.0.4", "--sentinel-announce-port", 26400]
    replica = sentinels.add("--peer-host", "127.0.0.1", *flags)
    plain = cluster.add()
    sentinels.await_replicas(primary, {6400: "slave ok", plain.port: "slave ok"})
    assert "127.0.0.3:6400" in [each[1] for each in sentinels.ask(primary, "REPLICAS")]
    (other,) = map(fields_of, sentinels.ask(primary, "SENTINELS"))
    assert (other["ip"], other["port"]) == ("127.0.0.4", "26400")

    replica.run("CONFIG", "SET", "replica-announced", "no")
    sentinels.await_replicas(primary, {plain.port: "slave ok"})
    assert replica.info()["replica_announced"] == 0
    replica.promote()
    address = ["127.0.0.3", "6400"]
    wait_until(lambda: sentinels.ask(primary, "GET-MASTER-ADDR-BY-NAME") == address, "it led")


def test_with_tls_clients_are_sent_to_the_tls_port(cluster, sentinels, stack, authority):
    tls_port = reserve_ports(stack)
    flags = [*authority.node_flags(), "--grpc-tls", "no", "--tls-port", tls_port]
    node = sentinels.add(*flags)
    cluster.begin(size=1)
    assert sentinels.talk(node)("PING") == "-ERR this port speaks TLS"
    options = {"ssl": True, "ssl_ca_certs": str(authority.ca), "socket_timeout": PATIENCE_S}
    addresses = [("127.0.0.1", sentinels.ports[node])]
    sentinel = stack.enter_context(Sentinel(addresses, sentinel_kwargs=options, **options))
    assert sentinel.discover_master(cluster.name) == ("127.0.0.1", tls_port)
    assert stack.enter_context(sentinel.master_for(cluster.name)).set("key", "value")


@pytest.mark.release_only
def test_a_primary_that_alone_loses_etcd_names_its_successor(cluster, sentinels):
    old = sentinels.add(*GUARDED, lease_s=2, relayed=True)
    sentinels.begin(*GUARDED)
    expect = listen(sentinels.talk(old))
    old.to_etcd.set(Link.SILENT)
    new = cluster.settle(cluster.others(old))
    expect(f"+switch-master {cluster.name} 127.0.0.1 {old.port} 127.0.0.1 {new.port}")
    sentinels.await_primary(old, new)
    assert sentinels.ask(old, "CKQUORUM").startswith("-NOQUORUM")

    # It goes on following elections that it takes no part in.
    (last,) = (node for node in cluster.others(new) if node is not old)
    last.promote()
    sentinels.await_primary(old, last)


@pytest.mark.release_only
def test_a_primary_that_reaches_no_one_does_not_name_itself(cluster, sentinels):
    old, new = sentinels.add(lease_s=2, relayed=True), sentinels.add(relayed=True)
    sentinels.begin(size=2)
    new.from_replicas.set(Link.SILENT)
    old.to_etcd.set(Link.SILENT)
    wait_until(lambda: "IDONTKNOW" in sentinels.ask(old, "GET-MASTER-ADDR-BY-NAME"), "it gave up")
    assert "s_down" in fields_of(sentinels.ask(old, "MASTER"))["flags"]
    cluster.settle([new])
    new.from_replicas.set(Link.OPEN)
    sentinels.await_primary(old, new)


@pytest.mark.release_only
def test_without_etcd_the_nodes_go_by_each_other(lone_cluster, stack):
    sentinels = Sentinels(stack, lone_cluster)
    primary, witness, restarted = sentinels.begin(lease_s=4)
    primary.run("SET", "key", "value")
    lone_cluster.settle()
    lone_cluster.etcd.kill()
    wait_until(lambda: not witness.status().failover.HasField("lease_left"), "its lease was over")
    wait_until(lambda: primary.status().failover.leads_by_promises, "it led by promises")
    sentinels.await_primary(witness, primary)
    addresses = [("127.0.0.1", sentinels.ports[witness])]
    sentinel = stack.enter_context(Sentinel(addresses, socket_timeout=PATIENCE_S))
    for client in (sentinel.master_for(lone_cluster.name), sentinel.slave_for(lone_cluster.name)):
        assert stack.enter_context(client).get("key") == b"value"

    restarted.kill()
    # It lacks that node's promise.
    sentinels.await_primary(witness, primary, "s_down,master")
    gone = [str(restarted.port), "s_down,slave,disconnected"]
    wait_until(lambda: gone in [each[5:10:4] for each in sentinels.ask(witness, "REPLICAS")])
    assert witness.port in [port for _, port in sentinel.discover_slaves(lone_cluster.name)]
    # It has never read etcd.
    restarted.restart()
    address = ["127.0.0.1", str(primary.port)]
    wait_until(lambda: sentinels.ask(restarted, "GET-MASTER-ADDR-BY-NAME") == address, "it knew")


def redis_py(stack, name, ports):
    addresses = [("127.0.0.1", port) for port in ports]
    options = {"socket_timeout": PATIENCE_S}
    sentinel = stack.enter_context(Sentinel(addresses, password="hunter2", **options))
    writer, reader = map(stack.enter_context, (sentinel.master_for(name), sentinel.slave_for(name)))

    def run(verb, value=None):
        with suppress(redis.ConnectionError):
            if verb == "set":
                return writer.set("redis-py", value) and "OK"
            return (reader.get("redis-py") or b"").decode()

    return run


def program(stack, *command):
    pipe = subprocess.PIPE
    words = [str(word) for word in command]
    process = stack.enter_context(subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True))
    stack.callback(process.kill)

    def run(*request):
        print(*request, file=process.stdin, flush=True)
        answer = process.stdout.readline()
        assert answer, f"{command} has exited"
        return answer.strip()

    return run


@pytest.mark.release_only
def test_real_clients_follow_a_planned_switch_and_a_crash(cluster, sentinels, stack):
    nodes = sentinels.begin(*GUARDED, size=4)
    ports = list(sentinels.ports.values())
    words = (cluster.name, "hunter2", *ports)
    clients = {
        "redis-py": redis_py(stack, cluster.name, ports),
        "ruby-redis": program(stack, "ruby", CLIENTS / "ruby_redis.rb", *words),
        "php-redis": program(stack, "php", CLIENTS / "php_redis.php", *words),
        "predis": program(stack, "php", CLIENTS / "predis.php", *words),
    }

    def write_and_read(value):
        for name, run in clients.items():
            wait_until(lambda run=run: run("set", value) == "OK", f"{name} wrote {value}")
            wait_until(lambda run=run: run("get") == value, f"{name} read {value}")
        primary = cluster.settle()
        assert primary.run("MGET", *clients) == [value.encode()] * len(clients)
        return primary

    assert write_and_read("first") is nodes[0]
    nodes[1].promote()
    assert write_and_read("second") is nodes[1]
    nodes[0].promote()
    cluster.settle()
    # It is also the Sentinel that each client asks first.
    cluster.crash(nodes[0])
    write_and_read("third")
