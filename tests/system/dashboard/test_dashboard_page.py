"""The dashboard in Chromium, against real nodes."""

import re

import pytest
import redis

from harness.impostor import start_impostor
from harness.waiting import wait_until

# On one worker, Chromium starts only once.
pytestmark = [pytest.mark.release_only, pytest.mark.xdist_group("dashboard-page")]

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>'&amp;"


def rises_past(dashboard, node, lag_ms):
    wait_until(lambda: (dashboard.lag_ms(node.address) or 0) > lag_ms, "the lag rose")


def test_it_shows_a_chain_and_follows_an_injected_delay(new_node, primary, replica, open_dashboard):
    chained = new_node().follow(replica)
    dashboard = open_dashboard(chained)
    wait_until(lambda: "Every replica is within" in dashboard.text("#verdict"))
    assert dashboard.names() == [primary.address, replica.address, chained.address]
    assert f"replica of {replica.address} · serves this page" in dashboard.cell(chained.address)
    wait_until(lambda: dashboard.lag_ms(replica.address) < 100)

    replica.run("CONFIG", "SET", "replica-apply-delay-ms", 800)
    wait_until(lambda: 800 <= dashboard.lag_ms(replica.address) <= 900)
    assert "delayed by 800 ms" in dashboard.cell(replica.address)
    wait_until(lambda: dashboard.state(chained.address) == "behind")
    wait_until(lambda: f"{replica.address} is " in dashboard.text("#verdict"))
    assert dashboard.page.locator("#lag .line").count() >= 2

    replica.call("AdminService/PauseReplica")
    wait_until(lambda: dashboard.state(replica.address) == "paused")


def test_each_chart_shows_what_happened_and_none_a_key(new_node, open_dashboard):
    primary = new_node().start("--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru")
    flags = ["--replica-apply-delay-ms", 600, "--replica-expired-reads", "serve"]
    replica = new_node().follow(primary, *flags, "--replica-read-wait-ms", 0)
    dashboard = open_dashboard(primary)
    wait_until(lambda: "No expiry has reached a replica" in dashboard.text("#window"))
    writer, reader = primary.redis(), replica.redis()
    written = 0

    def shows_under_load(section, pattern):
        nonlocal written
        written += 1
        writer.set(f"secret-key-{written}", "secret-value" * 10_000)
        writer.set(f"secret-brief-{written}", "secret-value", px=300)
        reader.mget(f"secret-brief-{number}" for number in range(written - 100, written))
        with pytest.raises(redis.ResponseError, match="STALE"), replica.redis() as strict:
            strict.execute_command("LAPSE.STALENESS", 1)
            strict.get("secret-key")
        return re.search(pattern, dashboard.text(section))

    above_zero = r" ?(0\.\d*)?[1-9]"
    for section, pattern in [
        ("#window", r"p50 ≤ 1 s"),
        ("#stale", rf"served{above_zero}.* hidden ?0/s refused{above_zero}"),
        ("#hits", rf"hits{above_zero}[\d.]*%"),
        ("#memory", r"limit ?8 MiB"),
        ("#removals", rf"expired{above_zero}.* evicted{above_zero}"),
        ("#commands", rf"{replica.address}{above_zero}"),
        ("#verdict", rf"reads? on {replica.address} got an expired key in the last minute"),
    ]:
        wait_until(lambda s=section, p=pattern: shows_under_load(s, p), f"{section} had {pattern}")
    assert "secret" not in dashboard.page.content()
    assert "secret" not in dashboard.page.evaluate("fetch('cluster.json').then(r => r.text())")


def test_a_killed_replica_is_unreachable_until_it_returns(primary, replica, open_dashboard):
    dashboard = open_dashboard(primary)
    wait_until(lambda: dashboard.state(replica.address) == "streaming")
    replica.kill()
    wait_until(lambda: f"{replica.address} is unreachable" in dashboard.text("#verdict"))
    assert re.search(r"up to .* Its figures are \d+ s old", dashboard.cell(replica.address))
    rises_past(dashboard, replica, 2000)
    assert "leave out 1 node" in dashboard.text()
    replica.restart()
    wait_until(lambda: dashboard.state(replica.address) == "streaming")


def test_an_answer_that_is_overdue_is_shown_as_a_bound(primary, replica, open_dashboard):
    dashboard = open_dashboard(primary)
    wait_until(lambda: dashboard.state(replica.address) == "streaming")
    cluster = dashboard.page.evaluate("fetch('cluster.json').then(r => r.json())")
    cluster["nodes"][1] |= {"contact": "answering", "age_ms": 2500}
    dashboard.page.route("**/cluster.json", lambda route: route.fulfill(json=cluster))
    wait_until(lambda: f"{replica.address} is up to " in dashboard.text("#verdict"))
    rises_past(dashboard, replica, 2499)
    dashboard.page.unroute_all(behavior="ignoreErrors")


def test_the_lag_rises_while_the_primary_is_frozen(new_node, primary, replica, open_dashboard):
    sibling = new_node().follow(primary)
    dashboard = open_dashboard(replica)
    wait_until(lambda: dashboard.state(sibling.address) == "streaming")
    primary.freeze()
    wait_until(lambda: dashboard.state(primary.address) == "unreachable")
    for node in (replica, sibling):
        rises_past(dashboard, node, 4000)
        wait_until(lambda node=node: dashboard.state(node.address) == "behind")
    wait_until(lambda: dashboard.text("#pulse") == "live")


@pytest.mark.parametrize(("halt", "revive"), [("stop", "restart"), ("freeze", "thaw")])
def test_it_says_when_its_own_node_is_silent(primary, replica, open_dashboard, halt, revive):
    dashboard = open_dashboard(primary)
    wait_until(lambda: dashboard.state(replica.address) == "streaming")
    getattr(primary, halt)()
    wait_until(lambda: "which serves this page, does not answer" in dashboard.text("#verdict"))
    rises_past(dashboard, replica, 2000)
    assert re.search(r"Everything below is \d+ s old", dashboard.text("#verdict"))
    assert {dashboard.state(node.address) for node in (primary, replica)} == {"no news"}
    getattr(primary, revive)()
    wait_until(lambda: dashboard.state(replica.address) == "streaming")


def test_what_another_node_sends_stays_text(stack, new_node, open_dashboard):
    address = start_impostor(
        stack,
        status={
            "run_id": HOSTILE,
            "log_error": HOSTILE,
            "upstream": {"address": HOSTILE, "error": 'cannot apply SET "secret" "secret"'},
        },
        upstream={"address": HOSTILE + "\u202e" + "x" * 5000},
        replicas=[{"address": HOSTILE}],
        samples=[{"uptime_ms": 2**64 - 1, "lag_us": 2**64 - 1, "hits": 2**64 - 1}],
        inconsistency_window=[{"limit": {"seconds": -5}, "keys": 2**64 - 1}],
    )
    node = new_node().start("--replicaof", f"grpc://{address}")
    dashboard = open_dashboard(node, viewport={"width": 360, "height": 700})
    wait_until(lambda: HOSTILE in dashboard.names())
    assert f"Cannot write its log: {HOSTILE}" in dashboard.cell(address)
    assert "Its name is not an address" in dashboard.text()
    assert dashboard.page.locator("main img, main script").count() == 0
    assert "\u202e" not in dashboard.text()
    assert "cannot apply SET" in dashboard.text()
    assert "secret" not in dashboard.text()
    assert dashboard.page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_fits_a_phone_and_follows_its_theme(primary, replica, open_dashboard):
    dashboard = open_dashboard(primary, viewport={"width": 320, "height": 600})
    wait_until(lambda: dashboard.state(replica.address) == "streaming")
    assert dashboard.page.evaluate("document.documentElement.scrollWidth") == 320

    def brightness(scheme):
        dashboard.page.emulate_media(color_scheme=scheme)
        color = dashboard.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", color)[0])

    assert brightness("dark") < 50 < 200 < brightness("light")
