"""What an operator is shown of elections: on the page, by `lapse` and in the metrics."""

import json
import re

import pytest

from harness import web
from harness.cli import Cli
from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.waiting import wait_until

# On one worker, Chromium starts only once.
pytestmark = [pytest.mark.release_only, pytest.mark.xdist_group("dashboard-elections")]


@pytest.fixture
def cluster(stack, tmp_path):
    return Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd").start())


def await_metric(node, series, value):
    wait_until(lambda: web.scrape(node.http_port)[series] == value, f"{series} was {value}")


def test_each_election_shows_with_its_reason(stack, tmp_path, cluster, open_dashboard):
    first, second, third = cluster.begin("--election-wait", 0).nodes
    first.run("SET", "key", "value")
    page = open_dashboard(third)
    lapse = Cli(stack, tmp_path, second.url)

    lines = lapse.output("promote", "--wait", "1m").splitlines()
    assert lines[0] == f"{second.address} is the primary, in epoch 2"
    assert set(lines[1:]) == {f"{node.address} follows it" for node in (first, third)}
    planned = f"an operator had {first.address} hand over, and nothing was lost"
    wait_until(lambda: f"Epoch 2 · {second.address} {planned}" in page.text("#elections"))
    await_metric(third, 'elections_total{cause="planned"}', 1)

    for node in (first, third):
        node.run("CONFIG", "SET", "replica-priority", 0)
    cluster.crash(second)
    barred = f"waiting for {second.address} to return, since .*has replica-priority 0"
    wait_until(lambda: re.match(f"There is no primary: {barred}", page.text("#verdict h2")))
    wait_until(lambda: [page.state(n.address) for n in (first, third)] == ["no primary"] * 2)
    await_metric(third, "primary_missing", 1)
    lapse = Cli(stack, tmp_path, third.url)
    status = lapse.output("status")
    assert re.search(f"Cluster {cluster.name} has no primary: {barred}", status)
    assert re.search(rf"{first.address} +replica .* no primary", status)
    refused = lapse.run("promote", "--force")
    assert (refused.code != 0, "it has replica-priority 0" in refused.error) == (True, True)

    first.run("CONFIG", "SET", "replica-priority", 1)
    assert cluster.settle() is first
    lapsed = f"the lease of {second.address} lapsed, and this was the only candidate"
    wait_until(lambda: lapsed in page.text("#elections li:first-child"))
    assert f"epoch 3  {first.address}: {lapsed}\n" in lapse.output("status")
    assert lapsed in lapse.run("top", "--count", 1).out.decode()
    view = lapse.json("status")["nodes"][0]["failover"]
    assert view["primary"] == first.address
    assert [each["cause"] for each in view["elections"]] == ["forced", "planned", "lease_lapsed"]
    await_metric(third, 'elections_total{cause="lease_lapsed"}', 1)
    await_metric(third, "primary_missing", 0)


def test_members_show_as_in_sync_absent_or_awaited(stack, tmp_path, cluster, open_dashboard):
    primary, replica = cluster.begin("--appendonly", "yes", size=2).nodes
    both = ", ".join(sorted(node.address for node in cluster.nodes))
    page = open_dashboard(primary)
    lapse = Cli(stack, tmp_path, primary.url)

    def await_list(title, names):
        wait_until(lambda: f"{title} {names} " in page.text("#elections dl"), f"{title}: {names}")
        wait_until(lambda: f"\n{title}: {names} (" in lapse.run("status").out.decode())
        assert f"\n{title}: {names} (" in lapse.run("top", "--count", 1).out.decode()

    def await_flags(node, member, *flags):
        for name in ("registered", "in_sync", "awaited"):
            await_metric(node, f'member_{name}{{member="{member.address}"}}', name in flags)

    await_list("In sync", both)
    assert "(a failover loses at most 1s of writes)" in lapse.output("status")
    await_flags(primary, replica, "registered", "in_sync")
    primary.run("CONFIG", "SET", "failover-max-loss-ms", 0)
    wait_until(lambda: "A failover loses no writes" in page.text("#elections dl"))
    assert "(a failover loses no writes)" in lapse.output("status")

    cluster.crash(replica)
    await_list("In sync", primary.address)
    await_list("Absent", replica.address)
    await_flags(primary, replica)
    view = json.loads(lapse.run("--json", "status").out)["nodes"][0]["failover"]
    lists = [view[name] for name in ("in_sync", "absent", "awaited")]
    assert lists == [[primary.address], [replica.address], []]

    primary.run("SET", "key", "value")
    cluster.crash(primary)
    replica.restart()
    page = open_dashboard(replica)
    lapse = Cli(stack, tmp_path, replica.url)
    await_list("Waiting for", primary.address)
    await_list("Not in sync", replica.address)
    await_flags(replica, primary, "in_sync", "awaited")
    await_flags(replica, replica, "registered")
    wait_until(lambda: f"{primary.address} is absent" in page.text("#verdict"))


def test_a_primary_without_etcd_shows_its_promises_and_then_that_it_takes_no_writes(
    stack, tmp_path, cluster, open_dashboard
):
    for _ in range(2):
        cluster.add(lease_s=3)
    node = cluster.settle()
    page = open_dashboard(node)
    lapse = Cli(stack, tmp_path, node.url)
    cluster.etcd.kill()

    wait_until(lambda: page.state(node.address) == "leads by promises")
    await_metric(node, "leads_by_promises", 1)
    await_metric(node, "primary_missing", 0)
    wait_until(lambda: re.search(r"primary .* leads by promises\n", lapse.output("status")))

    cluster.others(node)[0].kill()
    wait_until(lambda: page.state(node.address) == "no lease")
    cause = f"etcd at {cluster.etcd.url} refuses the connection"
    wait_until(lambda: cause in page.cell(node.address, ".note"))
    await_metric(node, "primary_missing", 1)
    await_metric(node, "leads_by_promises", 0)
    await_metric(node, "etcd_failing", 1)
    wait_until(lambda: "no lease" in web.get(node.http_port, "/readyz").text)
    status = lapse.run("status").out.decode()
    assert re.search(rf"{node.address} +replica .* no lease\n", status)
    assert f"{node.address} is out of elections: {cause}" in status


def test_without_etcd_there_is_nothing_to_show_or_force(
    stack, tmp_path, primary, replica, open_dashboard
):
    page = open_dashboard(primary)
    wait_until(lambda: page.state(replica.address) == "streaming")
    assert not page.page.locator("#elections").is_visible()
    lapse = Cli(stack, tmp_path, replica.url)
    assert "Cluster" not in lapse.output("status")
    assert "--force is for a cluster with etcd" in lapse.run("promote", "--force").error
    assert web.scrape(replica.http_port)["primary_missing"] == 0
