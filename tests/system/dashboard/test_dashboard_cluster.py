"""The Activity RPC, and the cluster that a node finds with it for its dashboard."""

import http.client
import json
from contextlib import closing

import grpc
import pytest

from harness import rpc
from harness.impostor import start_impostor
from harness.waiting import PATIENCE_S, wait_until


def cluster(node):
    with closing(http.client.HTTPConnection("127.0.0.1", node.http_port, PATIENCE_S)) as client:
        client.request("GET", "/cluster.json")
        return json.load(client.getresponse())


def outline(node):
    return [(each["name"], each["depth"], each["contact"]) for each in cluster(node)["nodes"]]


def sees(node, *wanted):
    wait_until(lambda: outline(node) == list(wanted), f"the cluster was {wanted}")


def total(node, counter):
    return sum(getattr(sample, counter) for sample in node.call("AdminService/Activity").samples)


def test_samples_add_up_to_what_happened_across_a_reset(primary, replica):
    client = primary.redis()
    client.set("kept", 1)
    client.mget("kept", "kept", "missing")
    client.set("brief", 1, px=1)
    wait_until(lambda: total(primary, "expired_keys") == 1)
    assert (total(primary, "hits"), total(primary, "misses")) == (2, 1)
    client.config_resetstat()
    client.get("kept")
    wait_until(lambda: total(primary, "hits") == 3)

    def window():
        return replica.call("AdminService/Activity").inconsistency_window

    wait_until(lambda: sum(bucket.keys for bucket in window()) == 1)
    assert [bucket.HasField("limit") for bucket in window()][-2:] == [True, False]
    assert total(replica, "expired_keys") == 0


def test_a_span_limits_the_samples(primary):
    wait_until(lambda: len(primary.call("AdminService/Activity").samples) >= 3)
    assert len(primary.call("AdminService/Activity", span={"seconds": 1}).samples) <= 2
    with pytest.raises(grpc.RpcError, match="span is negative"):
        primary.call("AdminService/Activity", span={"seconds": -1})


def test_a_peers_history_is_whole_however_often_it_is_asked(primary, replica):
    def samples():
        report = cluster(primary)["nodes"][1]["report"]
        return report["samples"] if report and len(report["samples"]["age_ms"]) >= 5 else None

    seen = wait_until(samples)["interval_ms"]
    own = [sample.interval_ms for sample in replica.call("AdminService/Activity").samples]
    assert seen == own[: len(seen)]


def test_a_replica_that_left_while_nobody_looked_is_listed(primary, replica):
    def listed():
        return primary.call("AdminService/Activity")

    count = len(listed().samples)
    wait_until(lambda: len(listed().samples) > count + 1)
    replica.kill()
    wait_until(lambda: listed().replicas[0].HasField("gone_for"))
    sees(primary, (primary.address, 0, "answering"), (replica.address, 1, "unreachable"))


def test_a_replica_that_cannot_return_to_a_restarted_primary_stays_listed(new_node):
    primary = new_node().start("--requirepass", "p")
    host, locked_out = (new_node().follow(primary, "--masterauth", "p") for _ in range(2))
    below = sorted((node.address, 1, "answering") for node in (host, locked_out))
    sees(host, (primary.address, 0, "answering"), *below)
    locked_out.run("CONFIG", "SET", "masterauth", "wrong")
    primary.restart()

    def shows_the_new_primary():
        first = cluster(host)["nodes"][0]
        return first["contact"] == "answering" and first["report"]["keys"] == 1

    primary.run("SET", "key", "v")
    wait_until(shows_the_new_primary)
    assert locked_out.address not in {
        r.address for r in primary.call("AdminService/Activity").replicas
    }
    sees(host, (primary.address, 0, "answering"), *below)


def test_nodes_ask_each_other_only_for_a_page(primary, new_node):
    replica = new_node().follow(primary, "--requirepass", "its own")
    primary.run("CONFIG", "SET", "masterauth", "wrong")
    count = len(primary.call("AdminService/Activity").samples)
    wait_until(lambda: len(primary.call("AdminService/Activity").samples) > count + 1)
    assert replica.info()["acl_access_denied_auth"] == 0

    sees(primary, (primary.address, 0, "answering"), (replica.address, 1, "refused"))
    assert "masterauth" in cluster(primary)["nodes"][1]["problem"]
    assert replica.info()["acl_access_denied_auth"] > 0
    with rpc.open_channel(replica.address) as channel, pytest.raises(grpc.RpcError, match="NOAUTH"):
        rpc.call(channel, "AdminService/Activity")


def test_they_use_masterauth_and_mutual_tls(new_node, authority):
    flags = [*authority.node_flags(mutual=True), "--requirepass", "p", "--masterauth", "p"]
    primary = new_node().start(*flags)
    replica = new_node().follow(primary, *flags)
    for node in (primary, replica):
        sees(node, (primary.address, 0, "answering"), (replica.address, 1, "answering"))


def test_a_node_with_two_addresses_is_shown_once(new_node, primary):
    replica = new_node().start("--replicaof", "localhost", primary.port)
    sees(primary, (primary.address, 0, "answering"), (replica.address, 1, "answering"))


def test_nodes_reach_each_other_whatever_they_announce_to_clients(new_node):
    """As in containers, each announces a port that only its host has."""
    primary, replica, outside, other_outside = (new_node() for _ in range(4))
    primary.start("--replica-announce-grpc-port", outside.grpc_port)
    replica.follow(primary, "--replica-announce-grpc-port", other_outside.grpc_port)
    for node in (primary, replica):
        sees(node, (outside.address, 0, "answering"), (other_outside.address, 1, "answering"))


def test_a_node_that_follows_itself_is_shown_once(new_node):
    node = new_node()
    node.start("--replicaof", f"grpc://localhost:{node.grpc_port}")
    sees(node, (node.address, 0, "answering"))


def test_a_frozen_peer_holds_up_neither_the_page_nor_a_stop(primary, replica):
    sees(primary, (primary.address, 0, "answering"), (replica.address, 1, "answering"))
    replica.freeze()
    ages = set()

    def is_unreachable():
        peer = cluster(primary)["nodes"][1]
        ages.add(peer["age_ms"])
        return peer["contact"] == "unreachable"

    wait_until(is_unreachable)
    assert len(ages) > 1, "pages were served while the call was pending"
    assert primary.stop() == 0


def test_a_peer_that_lists_too_many_is_cut_short(stack, new_node):
    replicas = [{"address": f"no address {number}"} for number in range(5000)]
    address = start_impostor(stack, status={"run_id": "many"}, replicas=replicas)
    node = new_node().start("--replicaof", f"grpc://{address}")
    wait_until(lambda: cluster(node)["truncated"])
    assert len(cluster(node)["nodes"]) == 64
