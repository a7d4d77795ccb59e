"""The Grafana dashboards and the alerts, on a real Prometheus that scrapes real nodes."""

import json
import math
import re
import subprocess
from contextlib import suppress

import pytest

from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.paths import ROOT
from harness.prometheus import ALERTS, DASHBOARDS, Prometheus, panel_queries
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only

ALERT_NAMES = re.findall(r"- alert: (\w+)", ALERTS.read_text())


def instance_of(node):
    return f"127.0.0.1:{node.http_port}"


def text_of(title, value):
    """What the panel shows for the value."""
    panels = (panel for path in DASHBOARDS for panel in json.loads(path.read_text())["panels"])
    panel = next(panel for panel in panels if panel["title"] == title)
    options = panel["fieldConfig"]["defaults"]["mappings"][0]["options"]
    return options.get(f"{value:.0f}", {}).get("text")


@pytest.fixture
def prometheus(stack, tmp_path, primary, replica):
    """It also scrapes a node under etcd, since only those have members."""
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd").start()).begin(size=1)
    ports = [node.http_port for node in (primary, replica, *cluster.nodes)]
    server = Prometheus.start(stack, tmp_path / "prometheus", ports)
    wait_until(lambda: server.values("up") == [1, 1, 1], "all nodes were scraped")
    return server


@pytest.mark.parametrize("words", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(words):
    subprocess.run(["promtool", *words.split()], cwd=ALERTS.parent, check=True)


def test_each_alert_has_a_runbook_entry_and_a_test_in_which_it_fires():
    headings = re.findall(r"^## (Lapse\w+)$", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert headings == ALERT_NAMES != []
    links = [f"docs/alerts.md#{name.lower()}" for name in ALERT_NAMES]
    assert re.findall(r"runbook: (\S+)", ALERTS.read_text()) == links
    tests = ALERTS.with_name("alerts_test.yml").read_text()
    assert set(re.findall(r"runbook: (\S+)", tests)) == set(links)


def test_every_panels_query_returns_data(prometheus, primary, replica):
    # A query can return data though one of its metrics is misspelt, so check the names too.
    named = set(re.findall(r"lapse_\w+", "".join(p.read_text() for p in [ALERTS, *DASHBOARDS])))
    assert named - set(prometheus.api("label/__name__/values")) == set()

    primary.run("CONFIG", "SET", "maxmemory", "100mb")
    client = primary.redis()
    empty = panel_queries()
    assert len(empty) > len(DASHBOARDS) == 2

    def all_have_data():
        client.set("brief", "value", px=1)
        client.get("missing")
        empty[:] = [row for row in empty if not any(map(math.isfinite, prometheus.values(row[1])))]
        return not empty

    with suppress(TimeoutError):
        wait_until(all_have_data)
    assert empty == []


def test_panels_and_alerts_follow_a_cluster_as_it_fails(prometheus, primary, replica):
    queries = dict(panel_queries())

    def await_state(node, text):
        def state():
            return prometheus.by_instance(queries["State"])[instance_of(node)]

        wait_until(lambda: text_of("State", state()) == text, f"the state was {text}")

    def await_alert(name, node):
        wait_until(lambda: (name, instance_of(node)) in prometheus.alerts(), f"{name} was raised")

    await_state(primary, "primary")
    await_state(replica, "streaming")
    wait_until(lambda: not prometheus.alerts(), "no alert was raised")

    primary.run("SET", "large", "x" * 1_000_000)
    primary.run("CONFIG", "SET", "maxmemory", primary.info()["used_memory"])
    await_alert("LapseMemoryNearLimit", primary)

    primary.freeze()
    await_state(replica, "over 1 s behind")
    await_state(primary, "unreachable")
    await_alert("LapseNodeDown", primary)
    assert prometheus.values(queries["Unreachable nodes"]) >= [1]

    primary.kill()
    await_state(replica, "link down")
    await_alert("LapseReplicationLinkDown", replica)

    # With no primary to ask, it cannot know its lag.
    replica.restart()
    worst = queries["Worst lag"]
    wait_until(lambda: [text_of("Worst lag", v) for v in prometheus.values(worst)] == ["unknown"])
    await_alert("LapseReplicaLagging", replica)
    assert {rule["health"] for rule in prometheus.rules()} == {"ok"}


def test_panels_and_alerts_follow_the_members_of_an_etcd_cluster(stack, tmp_path):
    cluster = Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd").start()).begin(size=2)
    primary, replica = cluster.nodes
    ports = [node.http_port for node in cluster.nodes]
    prometheus = Prometheus.start(stack, tmp_path / "prometheus", ports)
    queries = dict(panel_queries())

    def await_shown(title, *texts):
        def shown():
            return sorted(text_of(title, value) for value in prometheus.values(queries[title]))

        wait_until(lambda: shown() == list(texts), f"{title} showed {texts}")

    await_shown("Members", "in sync", "in sync")
    await_shown("Elections", "normal", "normal")
    cluster.crash(replica)
    await_shown("Members", "absent", "in sync")
    wait_until(lambda: ("LapseOnlyPrimaryInSync", instance_of(primary)) in prometheus.alerts())
    cluster.crash(primary)
    replica.restart()
    await_shown("Members", "awaited", "not in sync")
    await_shown("Elections", "no primary")
