"""`lapse member`: listing a cluster's members, and retiring one."""

import json

import pytest

from harness.cli import Cli
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


@pytest.fixture
def lapse_at(stack, tmp_path):
    return lambda node: Cli(stack, tmp_path, node.url)


def epoch_record(cluster):
    return json.loads(cluster.etcd.ctl("get", f"/lapse/{cluster.name}/epoch", "--print-value-only"))


def members_in_etcd(cluster):
    return {member["address"] for member in epoch_record(cluster)["members"]}


def begin(cluster, *flags):
    nodes = cluster.begin(*flags).nodes
    wait_until(lambda: len(members_in_etcd(cluster)) == len(nodes), "etcd knew of them all")
    return nodes


def await_gone(node, gone):
    def is_gone():
        return all(each.address != gone.address for each in node.status().failover.members)

    wait_until(is_gone, f"{gone.address} was not registered")


def test_no_election_waits_for_a_removed_member(cluster, lapse_at):
    primary, replica, retired = begin(cluster, "--election-wait", 3600)
    primary.run("SET", "key", "value")
    retired.stop()
    await_gone(replica, retired)
    output = lapse_at(replica).output("member", "remove", retired.address)
    assert output == f"{retired.address} is no longer a member\n"
    assert members_in_etcd(cluster) == {primary.address, replica.address}

    for node in (replica, primary):
        node.stop()
    for node in (replica, primary):
        node.restart()
    assert cluster.settle().run("GET", "key") == b"value"
    assert retired.address not in members_in_etcd(cluster)

    retired.restart()
    cluster.settle()
    wait_until(lambda: retired.address in members_in_etcd(cluster), "it was a member again")


def test_a_running_or_unknown_member_is_not_removed(cluster, lapse_at):
    primary, replica, _ = begin(cluster)
    for address, code, words in (
        (primary.address, "FAILED_PRECONDITION", "is registered in etcd: stop it first"),
        (replica.address, "FAILED_PRECONDITION", "is registered in etcd: stop it first"),
        (f"127.0.0.1:{replica.port}", "NOT_FOUND", "give its gRPC address"),
        ("", "NOT_FOUND", 'has no member ""'),
        ("a\x1b[2J", "INVALID_ARGUMENT", "is not an address"),
        (f"lapse://:hunter2@{replica.address}", "INVALID_ARGUMENT", "not by a URL"),
    ):
        outcome = lapse_at(replica).run("--json", "member", "remove", address)
        error = json.loads(outcome.error)["error"]
        assert (outcome.code != 0, outcome.out, error["code"]) == (True, b"", code)
        assert words in error["message"]
        assert "hunter2" not in outcome.error
    assert len(members_in_etcd(cluster)) == 3


def test_members_need_an_etcd_that_answers(lone_cluster, primary, lapse_at):
    node = lone_cluster.begin(size=1).nodes[0]
    lone_cluster.etcd.kill()
    node.await_report("etcd_error", "refuses the connection")
    for words in (["list"], ["remove", primary.address]):
        assert "has no etcd-endpoints" in lapse_at(primary).run("member", *words).error
        outcome = lapse_at(node).run("member", *words)
        assert (outcome.code, "refuses the connection" in outcome.error) == (3, True)
