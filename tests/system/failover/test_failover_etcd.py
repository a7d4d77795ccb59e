"""Reaching etcd, and what a node says when it cannot."""

import json
import signal

import pytest
import redis

from harness.certificates import Authority
from harness.cli import Cli
from harness.cluster import Cluster, Member, refusal_of
from harness.etcd import Etcd
from harness.ports import reserve_ports
from harness.relay import Link, Relay
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


def expect_complaint(cluster, words, *flags):
    """The node keeps running, and names the cause in its status and its log."""
    node = cluster.add(*flags)
    error = node.await_report("etcd_error", words)
    assert error in node.output()
    assert node.stop() == 0
    cluster.nodes.remove(node)
    return node.output()


def expect_failover(cluster, *flags):
    old, new = cluster.begin(*flags, size=2).nodes
    old.run("SET", "key", "value")
    assert old.stop() == 0
    assert cluster.settle() is new
    assert new.run("GET", "key") == b"value"
    return old.output() + new.output()


def test_a_node_waits_for_an_etcd_that_is_not_yet_there(stack, tmp_path):
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd"))
    node = cluster.add()
    error = node.await_report("etcd_error", "refuses")
    assert error == f"etcd at {cluster.etcd.url} refuses the connection"
    assert refusal_of(node.promote) == f"UNAVAILABLE: {error}"
    cluster.etcd.start()
    cluster.begin(size=1)
    assert node.run("SET", "key", "value")
    assert node.output().count("refuses the connection") == 1


def test_dead_endpoints_are_passed_over(stack, tmp_path):
    members = [Etcd(stack, tmp_path / f"etcd-{number}") for number in range(3)]
    for member in members:
        member.launch(members=members)
    for member in members:
        member.await_ready()
    cluster = Cluster(stack, tmp_path, members[2])
    endpoints = [f"127.0.0.1:{reserve_ports(stack)}", *(member.url for member in members)]
    # Two that start at once may find the new cluster at different members.
    cluster.add("--etcd-endpoints", ",".join(endpoints)).await_registration()
    old, new = cluster.begin("--etcd-endpoints", ",".join(endpoints), size=2).nodes

    members[0].kill()
    for node in (old, new):
        wait_until(lambda n=node: f"etcd at {members[0].url}" in n.output(), "it had noticed")
    members[2].ctl("endpoint", "health")
    old.run("SET", "key", "value")
    cluster.settle()
    cluster.crash(old)
    assert cluster.settle() is new

    members[1].kill()
    new.await_report("etcd_error", f"{members[2].url} answers: etcdserver: no leader")


@pytest.fixture
def twin(lone_cluster, stack, tmp_path):
    """An etcd that is unrelated to the cluster's, and has the same id."""
    etcd = Etcd(stack, tmp_path / "twin")
    etcd.named_peer_url = lone_cluster.etcd.named_peer_url
    etcd.start()
    answers = (each.ctl("get", "any", "--write-out=json") for each in (etcd, lone_cluster.etcd))
    assert len({json.loads(answer)["header"]["cluster_id"] for answer in answers}) == 1
    return etcd


def id_in(etcd, cluster):
    return etcd.ctl("get", f"/lapse/{cluster.name}/id", "--print-value-only")


def await_kept_id(node, etcd, cluster):
    file = node.dir / "cluster-id"
    wait_until(lambda: file.exists() and file.read_text() == id_in(etcd, cluster), "it had the id")


def assert_unused(etcd):
    assert etcd.ctl("get", "--prefix", "/") == ""
    assert etcd.ctl("lease", "list") == "found 0 leases\n"


def test_a_second_etcd_with_equal_settings_is_refused_also_after_a_restart(lone_cluster, twin):
    cluster = lone_cluster
    node = cluster.add("--etcd-endpoints", f"{cluster.etcd.url},{twin.url}")
    cluster.begin(size=1)
    await_kept_id(node, cluster.etcd, cluster)
    cluster.etcd.kill()
    for _ in range(2):
        node.await_report("etcd_error", f"{twin.url} lacks the id in this node's file cluster-id")
        assert refusal_of(lambda: node.promote(force=True)).startswith("UNAVAILABLE")
        node.restart(signal.SIGKILL)
    node.await_report("etcd_error", f"{twin.url} lacks the id")
    cluster.etcd.start()
    wait_until(lambda: not node.status().failover.etcd_error, "etcd was back")
    assert_unused(twin)


def test_a_new_node_finds_its_cluster_behind_an_unrelated_etcd(lone_cluster, twin):
    cluster = lone_cluster
    primary = cluster.begin(size=1).nodes[0]
    cluster.add("--etcd-endpoints", f"{twin.url},{cluster.etcd.url}")
    assert cluster.settle() is primary
    assert_unused(twin)


def test_another_cluster_of_the_same_name_is_not_joined(lone_cluster, twin):
    cluster = lone_cluster
    node = cluster.add("--etcd-endpoints", f"{cluster.etcd.url},{twin.url}")
    cluster.begin(size=1)
    stranger = cluster.add("--etcd-endpoints", twin.url)
    stranger.await_registration()
    cluster.etcd.kill()
    node.await_report("etcd_error", f"{twin.url} lacks the id")
    assert node.address not in twin.ctl("get", "--prefix", "/")


def test_a_cluster_goes_on_in_an_etcd_that_was_wiped(lone_cluster):
    cluster, etcd = lone_cluster, lone_cluster.etcd
    endpoints = f"{etcd.url},localhost:{etcd.port}"
    nodes = [cluster.add("--etcd-endpoints", endpoints, lease_s=3) for _ in range(2)]
    assert cluster.settle().run("SET", "key", "value")
    cluster.settle()
    old_id = id_in(etcd, cluster)
    etcd.wipe()
    etcd.start()
    wait_until(lambda: etcd.ctl("get", f"/lapse/{cluster.name}/primary"), "one was elected")
    assert id_in(etcd, cluster) not in ("", old_id)
    for node in nodes:
        await_kept_id(node, etcd, cluster)
        assert f"No endpoint of etcd has this cluster's id, {old_id.strip()}" in node.output()
    assert cluster.settle().run("GET", "key") == b"value"


def test_a_node_in_a_new_etcd_waits_for_the_primary_that_goes_on_without_one(lone_cluster, etcd):
    cluster = lone_cluster
    primary, replica = cluster.begin(size=2, lease_s=3).nodes
    members = replica.dir / "cluster-members"
    wait_until(lambda: members.exists() and primary.address in members.read_text(), "it was kept")
    replica.stop()
    wait_until(lambda: len(primary.status().failover.members) == 1, "it had left")
    cluster.etcd.kill()
    wait_until(lambda: primary.status().failover.leads_by_promises, "it went on without etcd")
    primary.run("SET", "late", "value")

    flags = ("--etcd-endpoints", etcd.url, "--cluster-name", cluster.name)
    replica.start(*flags).await_report("obstacle", f"waiting for {primary.address} to register")
    primary.stop()
    primary.start(*flags)
    assert cluster.settle() is primary
    assert replica.run("GET", "late") == b"value"


def test_a_node_can_be_moved_to_another_etcd(lone_cluster, etcd):
    cluster = lone_cluster
    node = cluster.begin(size=1).nodes[0]
    node.run("SET", "key", "value")
    await_kept_id(node, cluster.etcd, cluster)
    node.stop()
    node.start("--etcd-endpoints", etcd.url, "--cluster-name", cluster.name)
    assert cluster.settle().run("GET", "key") == b"value"
    await_kept_id(node, etcd, cluster)


def test_a_cluster_that_has_no_id_yet_gets_one_in_its_own_etcd(lone_cluster, twin):
    cluster = lone_cluster
    node = cluster.begin(size=1).nodes[0]
    await_kept_id(node, cluster.etcd, cluster)
    node.stop()
    cluster.etcd.ctl("del", f"/lapse/{cluster.name}/id")
    (node.dir / "cluster-id").unlink()
    node.start("--etcd-endpoints", f"{twin.url},{cluster.etcd.url}", "--cluster-name", cluster.name)
    assert cluster.settle().election().epoch_number == 2
    await_kept_id(node, cluster.etcd, cluster)
    assert_unused(twin)


def test_a_damaged_id_stops_the_start(new_node, etcd):
    node = new_node()
    (node.dir / "cluster-id").write_bytes(bytes(33))
    message = node.refusal("--etcd-endpoints", etcd.url, "--cluster-name", "shop")
    assert "cluster-id is damaged" in message


def test_a_list_of_members_that_cannot_be_read_stops_the_start(new_node, etcd):
    node = new_node()
    (node.dir / "cluster-members").mkdir()
    message = node.refusal("--etcd-endpoints", etcd.url, "--cluster-name", "shop")
    assert "cluster-members" in message


def test_a_node_works_while_it_cannot_keep_the_id(cluster, stack, tmp_path):
    node = Member(stack, tmp_path / "hindered")
    (node.dir / "cluster-id.next").mkdir()
    cluster.nodes.append(node)
    node.start("--etcd-endpoints", cluster.etcd.url, "--cluster-name", cluster.name)
    wait_until(lambda: "Cannot write cluster-id" in node.output())
    cluster.settle()
    (node.dir / "cluster-id.next").rmdir()
    await_kept_id(node, cluster.etcd, cluster)


def test_a_grpc_proxy_can_be_the_endpoint(lone_cluster, stack):
    expect_failover(lone_cluster, "--etcd-endpoints", lone_cluster.etcd.start_proxy(stack))


def test_an_etcd_that_revokes_renewed_leases_is_named_once(lone_cluster, stack, tmp_path):
    cluster, etcd = lone_cluster, lone_cluster.etcd
    (answer,) = json.loads(etcd.ctl("endpoint", "status", "--write-out=json"))
    version = answer["Status"]["version"]
    release = tuple(map(int, version.split(".")))
    if release >= (3, 5, 13) or (3, 4, 31) <= release < (3, 5):
        pytest.skip(f"etcd {version} does not have the fault")
    node = cluster.begin(size=2).nodes[0]
    warning = node.await_report("etcd_warning", f"etcd {version} may revoke renewed leases")
    assert "needless failovers" in warning
    etcd.kill()
    node.await_report("etcd_error", "refuses")
    etcd.start()
    wait_until(lambda: not node.status().failover.etcd_error, "etcd was back")
    lapse = Cli(stack, tmp_path, node.url)
    assert lapse.output("status").count(f"Warning: {warning}\n") == 1
    assert lapse.json("status")["nodes"][0]["failover"]["etcd_warning"] == warning
    assert node.output().count(warning) == 1


def test_a_silent_endpoint_is_passed_over(cluster, stack):
    port = reserve_ports(stack)
    Relay(stack, ("127.0.0.1", port), cluster.etcd.port).set(Link.SILENT)
    node = cluster.add("--etcd-endpoints", f"127.0.0.1:{port},{cluster.etcd.url}", lease_s=3)
    node.await_registration()
    assert f"etcd at http://127.0.0.1:{port} does not answer within 1s" in node.output()


def test_a_wrong_port_or_scheme_is_named(cluster, primary, new_node):
    guarded = new_node().start("--requirepass", "hunter2")
    for port in (primary.port, primary.grpc_port, primary.http_port, guarded.grpc_port):
        url = f"http://127.0.0.1:{port}"
        words = f"etcd at {url} is not the client port of an etcd"
        expect_complaint(cluster, words, "--etcd-endpoints", url)
    url = f"https://127.0.0.1:{cluster.etcd.port}"
    expect_complaint(cluster, "if it has none, give it as http://", "--etcd-endpoints", url)


def test_tls(stack, tmp_path, authority):
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd", authority).start())
    plain = cluster.etcd.url.replace("https", "http")
    expect_complaint(cluster, "speaks TLS: give it as https://", "--etcd-endpoints", plain)
    stranger = Authority(tmp_path / "stranger")
    expect_complaint(cluster, "see etcd-ca-cert-file", "--etcd-ca-cert-file", stranger.ca)
    expect_complaint(cluster, "see etcd-ca-cert-file")
    expect_failover(cluster, "--etcd-ca-cert-file", authority.ca)


def test_a_certificate_for_another_host_is_named(stack, tmp_path):
    elsewhere = Authority(tmp_path / "elsewhere", names="DNS:elsewhere.test")
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd", elsewhere).start())
    words = "not for 127.0.0.1: give etcd-endpoints a name"
    expect_complaint(cluster, words, "--etcd-ca-cert-file", elsewhere.ca)


def test_mutual_tls(stack, tmp_path, authority):
    def showing(signer):
        identity = ("--etcd-cert-file", signer.cert, "--etcd-key-file", signer.key)
        return "--etcd-ca-cert-file", authority.ca, *identity

    etcd = Etcd(stack, tmp_path / "etcd", authority)
    etcd.start("--client-cert-auth", f"--trusted-ca-file={authority.ca}")
    cluster = Cluster(stack, tmp_path, etcd)
    words = "wants a certificate from this node: set etcd-cert-file and etcd-key-file"
    expect_complaint(cluster, words, "--etcd-ca-cert-file", authority.ca)
    stranger = Authority(tmp_path / "stranger")
    expect_complaint(cluster, "refuses this node's certificate", *showing(stranger))
    expect_failover(cluster, *showing(authority))


def test_authentication(lone_cluster, tmp_path):
    cluster, etcd = lone_cluster, lone_cluster.etcd
    prefix = f"/lapse/{cluster.name}/"
    etcd.ctl("user", "add", "root:root")
    for name, right in (("cache", "readwrite"), ("viewer", "read")):
        etcd.ctl("user", "add", f"{name}:hunter2")
        etcd.ctl("role", "add", name)
        etcd.ctl("role", "grant-permission", name, "--prefix", right, prefix)
        etcd.ctl("user", "grant-role", name, name)
    (tmp_path / "password").write_text("hunter2\n")
    login = ("--etcd-user", "cache", "--etcd-password-file", tmp_path / "password")
    early = cluster.add(*login)
    early.await_registration()
    etcd.ctl("auth", "enable")

    expect_complaint(cluster, "wants a user: set etcd-user and etcd-password")
    output = ""
    for user, password, words in (
        ("cache", "hunter3", "refuses etcd-user or etcd-password"),
        ("nobody", "hunter2", "refuses etcd-user or etcd-password"),
        ("viewer", "hunter2", f"needs a role with readwrite on the prefix {prefix}"),
    ):
        output += expect_complaint(cluster, words, "--etcd-user", user, "--etcd-password", password)
    expect_complaint(cluster, "on the prefix /lapse/other/", *login, "--cluster-name", "other")

    # This makes etcd forget the user's tokens.
    etcd.ctl("--user=root:root", "user", "delete", "viewer")
    output += expect_failover(cluster, *login)
    assert "hunter" not in output
    assert "wants a user" not in early.output()


@pytest.mark.parametrize("key", ["id", "epoch", "primary", "members/other"])
def test_a_foreign_key_is_named_and_left_alone(cluster, key):
    path = f"/lapse/{cluster.name}/{key}"
    cluster.etcd.ctl("put", path, "someone else's")
    node = cluster.add()
    assert key in node.await_report("etcd_error", "was not written by Lapse")
    assert cluster.etcd.ctl("get", path, "--print-value-only") == "someone else's\n"
    cluster.etcd.ctl("del", path)
    cluster.begin(size=1)


def test_clusters_with_like_names_stay_apart(cluster):
    first = cluster.begin(size=1).nodes[0]
    second = cluster.add("--cluster-name", cluster.name + "0")
    second.await_registration()
    second.promote(force=True)
    for node in (first, second):
        assert [member.address for member in node.status().failover.members] == [node.address]
        assert node.leads()


def test_a_second_node_with_one_address_is_kept_out(cluster):
    first = cluster.begin(size=1).nodes[0]
    twin = cluster.add("--replica-announce-grpc-port", first.grpc_port, lease_s=2)
    error = twin.await_report("etcd_error", f"announces the same address, {first.address}")
    assert error in twin.output()
    assert first.run("SET", "key", "value")
    with pytest.raises(redis.ReadOnlyError):
        twin.run("SET", "key", "value")
    assert [each.run_id for each in first.status().failover.members] == [first.status().run_id]


def test_endpoints_are_read_as_people_type_them(cluster):
    port = cluster.etcd.port
    for typed, meant in (
        (f"127.0.0.1:{port}", f"http://127.0.0.1:{port}"),
        (f"HTTP://LocalHost:{port}/", f"http://localhost:{port}"),
        (f" localhost:{port}, 127.0.0.1:{port},", f"http://localhost:{port},{cluster.etcd.url}"),
        (f"{cluster.etcd.url} {cluster.etcd.url}\r\n", f"{cluster.etcd.url},{cluster.etcd.url}"),
    ):
        node = cluster.add("--etcd-endpoints", typed)
        assert node.redis().config_get("etcd-endpoints") == {"etcd-endpoints": meant}
        node.await_registration()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--replicaof", "127.0.0.1", "PORT"], "replicaof and etcd-endpoints are both set"),
        (["--etcd-endpoints", "ftp://127.0.0.1:PORT"], "is not http://HOST:PORT"),
        (["--etcd-endpoints", "http://127.0.0.1:PORT/v3"], "is not http://HOST:PORT"),
        (["--etcd-endpoints", "http://127.0.0.1:65536"], "is not http://HOST:PORT"),
        (["--etcd-endpoints", "127.0.0.1:PORT;127.0.0.1:PORT"], "is not http://HOST:PORT"),
        (["--etcd-endpoints", "http://"], "is not http://HOST:PORT"),
        (["--etcd-endpoints", ","], "is not http://HOST:PORT"),
        (["--etcd-endpoints", "http://me:hunter2@127.0.0.1:PORT"], "see etcd-password"),
        (["--cluster-name", "a/b"], "a name is 1 to 255 letters"),
        (["--cluster-name", ""], "etcd-endpoints needs a cluster-name"),
        (["--etcd-lease-seconds", "1"], "between 2 and 3600"),
        (["--etcd-user", "me"], "etcd-user and etcd-password must be set together"),
        (["--etcd-ca-cert-file", "missing.crt"], "etcd-ca-cert-file"),
        (["--etcd-cert-file", "alone.crt"], "etcd-cert-file and etcd-key-file must be set"),
        (["--bind", "0.0.0.0"], "set replica-announce-ip or peer-host"),
    ],
)
def test_a_bad_option_stops_the_start(new_node, etcd, flags, words):
    flags = [flag.replace("PORT", str(etcd.port)) for flag in flags]
    message = new_node().refusal("--etcd-endpoints", etcd.url, "--cluster-name", "shop", *flags)
    assert words in message
    assert "hunter2" not in message


def test_a_cluster_needs_a_name(new_node, etcd):
    message = new_node().refusal("--etcd-endpoints", etcd.url)
    assert "etcd-endpoints needs a cluster-name" in message
    assert "keep it with cluster-name lapse" in message
    assert etcd.ctl("get", "--prefix", "/lapse/lapse/") == ""


def test_options_that_need_etcd_warn_without_it(new_node, primary):
    output = new_node().start("--cluster-name", "lapse", "--failover-max-loss-ms", 0).output()
    for words in ("no failover in spite of cluster-name", "failover-max-loss-ms has no effect"):
        assert words in output
        assert words not in primary.output()


def test_a_rewritten_file_starts_the_node_in_its_cluster_again(cluster, stack, tmp_path):
    primary = cluster.begin(size=1).nodes[0]
    file = tmp_path / "lapse.conf"
    file.write_bytes(f"etcd-endpoints 127.0.0.1:{cluster.etcd.port}\r\n".encode())
    node = Member(stack, tmp_path / "configured")
    cluster.nodes.append(node)
    node.start(file, "--cluster-name", cluster.name, "--etcd-lease-seconds", 600)
    cluster.settle()
    node.run("CONFIG", "SET", "replica-priority", 7)
    node.run("CONFIG", "REWRITE")
    assert "replicaof" not in file.read_text()
    with pytest.raises(redis.ResponseError, match="etcd-endpoints"):
        node.run("CONFIG", "SET", "etcd-endpoints", "")
    node.stop()
    node.start(file)
    assert cluster.settle() is primary
    assert node.info()["slave_priority"] == 7
