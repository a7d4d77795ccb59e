"""`lapse member`: listing a cluster's members, and retiring one."""

import json
import re

import pytest

from harness.cli import Cli
from harness.cluster import refusal_of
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


def test_an_absent_member_is_listed_until_it_is_removed(cluster, lapse_at):
    primary, replica, retired = begin(cluster)
    retired.stop()
    lapse = lapse_at(primary)
    flags = ("primary", "registered", "in_sync", "awaited")

    def listed():
        members = lapse.json("member", "list")["members"]
        return {each["address"]: {flag for flag in flags if each[flag]} for each in members}

    staying = {primary.address: set(flags[:3]), replica.address: {"registered", "in_sync"}}
    wait_until(lambda: listed() == staying | {retired.address: set()}, "one was absent")
    table = lapse.output("member", "list")
    assert re.search(f"^{primary.address} +yes +primary$", table, re.MULTILINE)
    assert re.search(f"^{retired.address} +no +absent$", table, re.MULTILINE)

    removal = lapse.json("member", "remove", retired.address)
    assert removal == {"address": retired.address, "removed": True}
    wait_until(lambda: listed() == staying, "it had left the list")
    assert "has no member" in lapse.run("member", "remove", retired.address).error


def strand(cluster):
    """Leaves no primary, and only the last of the three running, which is not in sync."""
    primary, replica, behind = begin(cluster, "--election-wait", 3600, "--appendonly", "yes")
    behind.stop()
    primary.await_in_sync(primary, replica)
    primary.run("SET", "key", "value")
    replica.catch_up(primary)
    cluster.crash(primary, replica)
    behind.restart().await_report("obstacle", "is not in sync")
    return primary, replica, behind


def assert_kept(node, member):
    refusal = refusal_of(lambda: node.call("AdminService/RemoveMember", address=member.address))
    assert refusal.startswith(f"FAILED_PRECONDITION: {member.address} is in sync")
    assert "lapse promote --force" in refusal


def test_an_in_sync_member_is_removed_from_an_election_only_if_another_is_back(cluster):
    primary, replica, behind = strand(cluster)
    for member in (primary, replica):
        assert_kept(behind, member)
    assert len(members_in_etcd(cluster)) == 3

    replica.restart()
    behind.await_report("obstacle", f"waiting for {primary.address} to return, for up to")
    behind.call("AdminService/RemoveMember", address=primary.address)
    assert cluster.settle().run("GET", "key") == b"value"
    assert members_in_etcd(cluster) == {replica.address, behind.address}


def test_a_member_that_is_back_without_its_data_is_no_other_copy(cluster):
    primary, replica, behind = strand(cluster)
    replica.wipe()
    replica.restart()
    behind.await_report("obstacle", f"{replica.address} is not in sync")
    assert_kept(behind, primary)
