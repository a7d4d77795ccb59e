"""deploy/up --docker on real Docker. The tests share a cluster, and each leaves it whole."""

import fcntl
import json
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path

import pytest
import redis

from harness import images, web
from harness.compose import NODES, Cluster, FailoverCluster
from harness.images import docker
from harness.paths import BUILD, ROOT
from harness.prometheus import DASHBOARDS, Prometheus
from harness.sentinel import fields_of
from harness.talk import Talk
from harness.waiting import PATIENCE_S, wait_until

# The first run on a machine installs a Debian and a compiler.
pytestmark = [
    pytest.mark.release_only,
    pytest.mark.timeout(1800),
    pytest.mark.xdist_group("docker"),
]

REPLICAS = NODES[1:]
NEWER_COMPOSE = ROOT / "build/peers/compose/bin/docker-compose"


def has_compose_plugin():
    command = ["docker", "compose", "version"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    if obstacle := images.obstacle():
        pytest.skip(obstacle)
    if not has_compose_plugin() and not shutil.which("docker-compose"):
        pytest.skip("Compose is not installed")
    # Every checkout on the machine has the same names for its images.
    with Path(tempfile.gettempdir(), "lapse-test-images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        path = tmp_path_factory.mktemp("docker") / "checkout"
        images.prepare(path)
        yield path
        images.prune()


@pytest.fixture(scope="module")
def compose_command(checkout):
    return ["docker", "compose"] if has_compose_plugin() else ["docker-compose"]


@pytest.fixture(scope="module")
def cluster(checkout, compose_command):
    with ExitStack() as stack:
        yield Cluster(stack, checkout, compose_command).up()


def await_value(cluster, node, key, value):
    def has_it():
        try:
            return cluster.run(node, "GET", key) == value
        except redis.ConnectionError:  # LOADING is one too.
            return False

    wait_until(has_it, f"{node} had {key}")


def assert_replicates(cluster, key):
    cluster.run("primary", "SET", key, "yes")
    for replica in REPLICAS:
        await_value(cluster, replica, key, b"yes")


def test_the_nodes_replicate_and_need_the_generated_password(cluster):
    assert re.fullmatch("[0-9a-f]{64}", cluster.password)
    assert cluster.password not in cluster.output
    assert_replicates(cluster, "first")
    for node in NODES:
        stranger = redis.Redis("127.0.0.1", cluster.ports[node], protocol=2)
        with stranger, pytest.raises(redis.AuthenticationError):
            stranger.get("first")


def test_up_prints_addresses_that_work(cluster):
    ports = cluster.ports
    assert f"The dashboard is at http://127.0.0.1:{ports['primary'] + 2000}/\n" in cluster.output
    assert f"Grafana is at http://127.0.0.1:{ports['grafana']}/\n" in cluster.output
    for node in NODES:
        assert f"-p {ports[node]}  lapse://127.0.0.1:{ports[node] + 1000}" in cluster.output
        assert web.get(ports[node] + 2000, "/readyz").text == "ok\n"


@pytest.mark.parametrize("node", NODES)
def test_a_nodes_dashboard_reaches_the_others_and_names_them_as_the_host_does(cluster, node):
    def answering():
        members = json.loads(web.get(cluster.ports[node] + 2000, "/cluster.json").text)["nodes"]
        return {each["name"] for each in members if each["contact"] == "answering"}

    names = {f"127.0.0.1:{cluster.ports[each] + 1000}" for each in NODES}
    wait_until(lambda: answering() == names, "all three answered")


def test_ports_are_published_on_loopback_only(cluster):
    for service in cluster.ports:
        bindings = cluster.inspect(service)["HostConfig"]["PortBindings"].values()
        assert {each["HostIp"] for binding in bindings for each in binding} == {"127.0.0.1"}


def test_the_image_runs_as_a_user_and_has_no_build_tools(cluster):
    assert cluster.inside("primary", "id", "--user") == "10001"
    packages = cluster.inside("primary", "dpkg-query", "--show", "--showformat=${Package} ").split()
    assert "libgrpc29" in packages
    assert [name for name in packages if re.fullmatch(r"g\+\+.*|cmake|.*-dev", name)] == []


def test_the_toolchain_has_every_package_whose_headers_the_lent_objects_include(checkout):
    command = ["ninja", "-C", BUILD, "-t", "deps", *images.lent_objects()]
    included = subprocess.check_output(command, text=True)
    headers = set(re.findall(r"^ +(/usr/include/\S+)$", included, re.M))
    owners = subprocess.check_output(["dpkg-query", "--search", *headers], text=True)
    needed = set(re.findall(r"^[^:, ]+", owners, re.M))
    assert "libgrpc++-dev" in needed
    listing = ["dpkg-query", "--show", "--showformat=${Package} "]
    installed = docker("run", "--rm", "--network", "none", images.TOOLCHAIN, *listing)
    assert needed - set(installed.split()) == set()


def test_the_image_alone_refuses_to_serve_without_a_password(cluster):
    with pytest.raises(RuntimeError, match="protected-mode"):
        docker("run", "--rm", "--network", "none", images.LAPSE)


def test_an_sdk_on_the_host_reaches_every_node_from_any(cluster):
    import_module("python_sdk")  # It compiles the protocol, which the SDK needs.
    lapse = import_module("lapse")

    def hits():
        return [cluster.run(node, "INFO")["keyspace_hits"] for node in REPLICAS]

    url = f"lapse://127.0.0.1:{cluster.ports['replica-2'] + 1000}"
    with lapse.Client(url, password=cluster.password, timeout=PATIENCE_S) as client:
        client.set("from the host", "hello")
        assert cluster.run("primary", "GET", "from the host") == b"hello"
        before = hits()

        def has_read_both():
            assert client.get("from the host") == b"hello"
            return all(now > then for now, then in zip(hits(), before, strict=True))

        wait_until(has_read_both, "the SDK had read from both replicas")


def test_the_cli_service_reaches_every_node(cluster):
    status = cluster.compose("run", "--rm", "-T", "cli", "status")
    for node in REPLICAS:
        assert re.search(rf"127.0.0.1:{cluster.ports[node] + 1000} +replica .* streaming", status)


def test_a_replica_that_is_cut_off_keeps_its_due_keys_and_then_resumes(cluster):
    def metric(series):
        return cluster.metric("replica-1", series)

    def ask(*words):
        return cluster.inside("replica-1", "lapse", "--password-file", "/secrets/password", *words)

    cluster.run("replica-1", "CONFIG", "SET", "replica-max-staleness-ms", 1000)
    full_syncs = metric('syncs_received_total{kind="full"}')
    # So that the primary cannot expire the key before the cut, however slow the machine is.
    cluster.run("primary", "CONFIG", "SET", "active-expire-mode", "off")
    cluster.run("primary", "SET", "due", "still here", "PX", 1)
    assert_replicates(cluster, "before the cut")
    keys = metric("keys")

    container = cluster.container("replica-1")
    docker("network", "disconnect", cluster.network, container)
    try:
        cluster.run("primary", "CONFIG", "SET", "active-expire-mode", "exact")
        wait_until(lambda: cluster.run("primary", "DBSIZE") == keys - 1, "the key expired")
        first_lag = metric("replication_lag_seconds")
        wait_until(lambda: metric("replication_lag_seconds") > first_lag + 2, "the lag grew")
        with pytest.raises(RuntimeError, match="behind"):
            cluster.inside("replica-1", "lapse-healthcheck")
        ask("config", "set", "replica-max-staleness-ms", "0")
        assert ask("get", "due") == "(nil)"
        assert metric("keys") == keys
    finally:
        docker("network", "connect", "--alias", "replica-1", cluster.network, container)

    wait_until(lambda: metric("keys") == keys - 1, "the replica applied the DEL")
    wait_until(lambda: metric("replication_lag_seconds") < 1, "the lag fell")
    assert metric('syncs_received_total{kind="full"}') == full_syncs
    assert_replicates(cluster, "after the cut")


def test_prometheus_sees_the_load_and_its_delayed_replica(cluster):
    prometheus = Prometheus(cluster.ports["prometheus"]).await_ready()
    cluster.compose("--profile", "load", "up", "--detach", "--no-deps", "load")
    try:
        served = 'lapse_due_reads_total{outcome="served"} > 0'
        assert list(wait_until(lambda: prometheus.by_instance(served))) == ["replica-2"]
        late = 'lapse_replication_lag_seconds{instance="replica-2"} >= 2'
        wait_until(lambda: prometheus.values(late), "the delay showed")
        wait_until(lambda: prometheus.by_instance("up") == dict.fromkeys(NODES, 1))
        assert "LapseReplicaLagging" in {rule["name"] for rule in prometheus.rules()}
    finally:
        docker("stop", "--time", str(PATIENCE_S), cluster.container("load"))
    info = cluster.run("replica-2", "CONFIG GET", "replica-*")
    assert (info["replica-apply-delay-ms"], info["replica-expired-reads"]) == ("0", "hide")
    cluster.run("primary", "FLUSHALL")


def test_grafanas_user_finds_what_its_provisioning_names(cluster):
    def read(path):
        return cluster.inside("grafana", "sh", "-c", f"cat {path}")

    settings = dict(line.split("=", 1) for line in cluster.inspect("grafana")["Config"]["Env"])
    assert read(settings["GF_SECURITY_ADMIN_PASSWORD__FILE"]) == cluster.password
    assert "replication lag" in read(settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])

    (folder,) = re.findall(r"path: (\S+)", read("/etc/grafana/provisioning/dashboards/*"))
    assert cluster.inside("grafana", "ls", folder).split() == [path.name for path in DASHBOARDS]

    Prometheus(cluster.ports["prometheus"]).await_ready()
    sources = read("/etc/grafana/provisioning/datasources/*")
    ((host, port),) = re.findall(r"url: http://(\S+):(\d+)", sources)
    ask = rf"exec 3<>/dev/tcp/{host}/{port}; printf 'GET /-/ready HTTP/1.0\r\n\r\n' >&3; cat <&3"
    assert "Prometheus Server is Ready" in cluster.inside("grafana", "bash", "-c", ask)


def test_new_containers_keep_the_data_and_the_password_of_their_volumes(cluster):
    assert_replicates(cluster, "kept")
    password, container = cluster.password, cluster.container("primary")
    cluster.compose("--profile", "load", "down")
    cluster.up()
    assert cluster.container("primary") != container
    assert cluster.password == password
    assert [cluster.run(node, "GET", "kept") for node in NODES] == [b"yes"] * 3
    assert_replicates(cluster, "after the restart")
    info = cluster.run("primary", "INFO")
    assert (info["sync_full"], info["sync_partial_ok"] >= 2) == (0, True)


def test_promote_moves_the_role_and_new_containers_keep_it(cluster):
    def promote(node):
        url = f"127.0.0.1:{cluster.ports[node] + 1000}"
        wait_until(lambda: cluster.run(node, "INFO")["master_link_status"] == "up", "it linked")
        assert cluster.compose("run", "--rm", "-T", "cli", "--url", url, "promote").count(
            "follows it"
        ) == len(REPLICAS)

    def assert_leads(node, key):
        cluster.run(node, "SET", key, "yes")
        for other in set(NODES) - {node}:
            await_value(cluster, other, key, b"yes")
            assert cluster.run(other, "INFO")["master_host"] == node

    promote("replica-1")
    assert_leads("replica-1", "promoted")
    cluster.compose("--profile", "load", "down")
    cluster.up()
    assert_leads("replica-1", "restarted")
    assert cluster.run("primary", "GET", "promoted") == b"yes"
    promote("primary")
    assert_leads("primary", "promoted back")


def test_the_failover_cluster_elects_another_primary_and_takes_the_old_one_back(
    stack, checkout, compose_command
):
    # The other tests have both kinds of Compose read the file that this one extends.
    newer = [str(NEWER_COMPOSE)] if NEWER_COMPOSE.exists() else compose_command
    assert "--etcd-endpoints" in FailoverCluster(stack, checkout, newer).compose("config")
    cluster = FailoverCluster(stack, checkout, compose_command).up()

    def writes(node, value):
        with suppress(redis.ConnectionError, redis.ReadOnlyError):
            return cluster.run(node, "SET", "key", value)

    def write_through_primary(value, nodes):
        primary = wait_until(lambda: next((n for n in nodes if writes(n, value)), None))
        for node in nodes:
            await_value(cluster, node, "key", value)
        return primary

    first = write_through_primary(b"before", cluster.nodes)

    def in_sync():
        return cluster.run(first, "INFO")["in_sync_nodes"]

    wait_until(lambda: in_sync() == len(cluster.nodes), "all were in sync")
    docker("kill", cluster.container(first))
    write_through_primary(b"during", [node for node in cluster.nodes if node != first])
    docker("start", cluster.container(first))
    await_value(cluster, first, "key", b"during")

    def is_registered():
        with suppress(ConnectionError, EOFError), ExitStack() as talks:
            talk = Talk(talks, cluster.sentinel_ports[first])
            others = {int(each[5]) for each in talk("SENTINEL", "SENTINELS", "lapse")}
            replicas = map(fields_of, talk("SENTINEL", "REPLICAS", "lapse"))
            linked = {int(each["port"]) for each in replicas if each["master-link-status"] == "ok"}
            announced = {port for node, port in cluster.sentinel_ports.items() if node != first}
            return others == announced and cluster.ports[first] in linked

    wait_until(is_registered)
    address = f"127.0.0.1:{cluster.ports[first] + 1000}"
    cli = ["run", "--rm", "-T", "cli"]
    assert f"{address} is the primary" in cluster.compose(*cli, "--url", address, "promote")
    assert f"Cluster lapse has elected {address}" in cluster.compose(*cli, "status")
    assert write_through_primary(b"after", cluster.nodes) == first


def test_a_busy_port_is_named_with_its_remedy(stack, checkout, compose_command):
    other = Cluster(stack, checkout, compose_command)
    stack.enter_context(socket.create_server(("127.0.0.1", other.ports["primary"])))
    result = other.attempt("deploy/up", "--docker")
    assert result.returncode == 1
    assert f"127.0.0.1:{other.ports['primary']}" in result.stderr
    assert "set another in deploy/.env" in result.stderr


def test_the_newer_compose_runs_it_too(stack, checkout, cluster):
    if not NEWER_COMPOSE.exists() or has_compose_plugin():
        pytest.skip("there is no Compose besides the one that the other tests use")
    other = Cluster(stack, checkout, [str(NEWER_COMPOSE)]).up("--load")
    labels = other.inspect("primary")["Config"]["Labels"]
    assert not labels["com.docker.compose.version"].startswith("1.")
    assert other.password != cluster.password
    wait_until(lambda: other.run("replica-2", "INFO")["keyspace_misses"] > 0, "the load ran")
    assert_replicates(other, "newer")
    assert other.compose("run", "--rm", "-T", "cli", "get", "newer") == '"yes"\n'
