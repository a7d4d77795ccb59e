"""`lapse top`."""

import json
import re

from harness.impostor import start_impostor
from harness.waiting import wait_until


def views(lapse, *words):
    """Returns a function that waits for a view whose nodes, by address, meet a condition."""
    top = lapse.start(*words, "top", "--json", "--interval", "100ms")

    def until(condition):
        def look():
            nodes = {node["address"]: node for node in json.loads(top.stdout.readline())["nodes"]}
            return nodes if condition(nodes) else None

        return wait_until(look)

    return until


def test_it_draws_a_chain_from_any_node(lapse, new_node, primary, replica):
    chained = new_node().follow(replica)
    primary.run("SET", "secret", "secret")
    view = lapse.output("--url", chained.url, "top", "--count", 1)
    assert view.startswith("3 nodes at ")
    assert re.search(
        rf"^{primary.address} +primary .* ready\n"
        rf"  {replica.address} +replica +\d+ ms .* streaming.*\n"
        rf"    {chained.address} +replica ",
        view,
        re.MULTILINE,
    )
    assert "secret" not in view
    assert "\x1b" not in view


def test_it_follows_a_delay_and_the_stale_reads(lapse, new_node, primary):
    flags = ["--replica-apply-delay-ms", 800, "--replica-expired-reads", "serve"]
    replica = new_node().follow(primary, *flags)
    until = views(lapse)
    until(lambda nodes: 800 <= (nodes[replica.address]["upstream"]["lag_ms"] or 0) <= 900)

    def reads_a_due_key(nodes):
        primary.run("SET", "brief", 1, "PX", 50)
        replica.run("GET", "brief")
        seen = nodes[replica.address]
        expiring = nodes[primary.address]["per_second"]["expired_keys"]
        return expiring and seen["per_second"]["due_reads_served"] and seen["window_p99_ms"]

    seen = until(reads_a_due_key)[replica.address]
    assert min(seen["window_p99_ms"], seen["peak_lag_ms"]) >= 800
    assert 0 < seen["hit_ratio"] <= 1
    assert "streaming, delay 800ms, behind\n" in lapse.output("top", "--count", 1)


def test_it_goes_on_while_the_first_node_is_frozen_or_gone(lapse, primary, replica):
    until = views(lapse)
    until(lambda nodes: "role" in nodes[replica.address])

    def lag_ms(nodes):
        return nodes[replica.address].get("upstream", {}).get("lag_ms") or 0

    primary.freeze()
    until(lambda nodes: "error" in nodes[primary.address] and lag_ms(nodes) > 2000)
    primary.kill()
    until(lambda nodes: nodes[primary.address]["error"]["code"] == "UNAVAILABLE")
    primary.restart()
    until(lambda nodes: "role" in nodes[primary.address] and 0 < lag_ms(nodes) < 1000)


def test_a_replica_that_left_is_listed_and_fails_the_run(lapse, primary, replica):
    count = len(primary.call("AdminService/Activity").samples)
    wait_until(lambda: len(primary.call("AdminService/Activity").samples) > count + 1)
    replica.kill()
    outcome = lapse.run("top", "--count", 1)
    assert outcome.code == 3
    assert re.search(rf"  {replica.address} .* no answer", outcome.out.decode())


def test_it_fails_at_once_without_a_node_or_its_password(lapse, node):
    assert lapse.run("top").code == 3
    node.start("--requirepass", "open sesame")
    assert lapse.run("top").code == 4
    assert lapse.json("top", "--count", 1, LAPSE_PASSWORD="open sesame")["nodes"][0]["ready"]
    assert lapse.run("top", "--interval", "1ms").code == 2


def test_on_a_terminal_each_view_replaces_the_last(lapse, primary):
    terminal = lapse.on_terminal("top", "--interval", "100ms")
    for _ in range(2):
        terminal.expect_exact("\x1b[H\x1b[J1 node at ")
    terminal.sendintr()
    wait_until(lambda: not terminal.isalive())


def test_a_name_cannot_steer_the_terminal(stack, lapse):
    hostile = "\x1b]0;owned\x07\n"
    status = {"run_id": "x", "log_error": hostile, "replicas": [{"address": hostile}]}
    outcome = lapse.run("--url", start_impostor(stack, status=status), "top", "--count", 1)
    assert b"owned" in outcome.out
    assert not re.search(rb"[\x00-\x09\x0b-\x1f]", outcome.out + outcome.error.encode())
