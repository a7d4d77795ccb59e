"""What a node tells clients about its neighbours."""

import re
import subprocess

import pytest

from harness.paths import BUILD
from harness.waiting import wait_until


def discover(node, **fields):
    return node.call("AdminService/Discover", **fields)


def test_each_node_of_a_chain_names_its_neighbours(new_node, primary, replica):
    last = new_node().follow(replica)
    chain = [primary, replica, last]
    answers = [discover(node) for node in chain]

    assert [answer.upstream_address for answer in answers] == ["", primary.address, replica.address]
    assert [answer.upstream_connected for answer in answers] == [False, True, True]
    assert [list(answer.replica_addresses) for answer in answers] == [
        [replica.address],
        [last.address],
        [],
    ]
    assert [answer.run_id for answer in answers] == [node.info()["run_id"] for node in chain]
    assert all(answer.serving for answer in answers)
    assert answers[0].header.role != answers[1].header.role == answers[2].header.role


def test_replica_that_has_never_synced_is_not_serving(new_node):
    absent = new_node()
    answer = discover(new_node().start("--replicaof", "127.0.0.1", absent.port))
    assert not answer.serving
    assert not answer.upstream_connected
    assert answer.upstream_address == absent.address


def test_commands_are_listed_on_request_with_the_message_limit(new_node):
    node = new_node().start("--grpc-max-message-size", "3mb")
    assert discover(node).max_message_bytes == 3 << 20
    assert not discover(node).read_commands

    answer = discover(node, with_commands=True)
    reads, writes = set(answer.read_commands), set(answer.write_commands)
    table = subprocess.check_output([BUILD / "bin/reference", "commands"], text=True)
    assert writes == set(re.findall(r"^\| `([a-z._]+).*` \| (?:yes|may) \|", table.lower(), re.M))
    assert reads >= {"get", "ttl", "hgetall", "scan"}
    assert not reads & (writes | {"wait", "save", "info", "ping", "config", "auth"})


def test_announced_addresses_replace_those_of_the_link(new_node):
    primary = new_node().start("--replica-announce-ip", "::1", "--replica-announce-grpc-port", 1234)
    announce = ["--slave-announce-ip", "localhost", "--slave-announce-port", 2345]
    replica = new_node().follow(primary, *announce, "--replica-announce-grpc-port", 3456)

    assert discover(primary).replica_addresses == ["localhost:3456"]
    assert primary.call("AdminService/Status").replicas[0].address == "localhost:3456"
    listed = primary.info()["slave0"]
    assert (listed["ip"], listed["port"]) == ("localhost", 2345)
    assert discover(replica).upstream_address == "[::1]:1234"
    assert replica.call("AdminService/Status").upstream.address == "[::1]:1234"

    primary.kill()
    wait_until(lambda: not discover(replica).upstream_connected)
    assert discover(replica).upstream_address == "[::1]:1234"


def test_port_announced_alone_goes_with_the_host_of_the_link(new_node):
    primary = new_node().start("--replica-announce-grpc-port", 1234)
    replica = new_node().follow(primary, "--replica-announce-grpc-port", 3456)
    assert discover(primary).replica_addresses == ["127.0.0.1:3456"]
    assert discover(replica).upstream_address == "127.0.0.1:1234"


def test_announcement_is_forgotten_with_the_primary_that_made_it(new_node):
    replica = new_node().follow(new_node().start("--replica-announce-grpc-port", 1234))
    absent = new_node()
    replica.run("REPLICAOF", "127.0.0.1", absent.port)
    assert discover(replica).upstream_address == absent.address


@pytest.mark.parametrize(
    ("host", "cause"),
    [("a,port=1", "is not a host name"), ("localhost:7000", "without a port")],
)
def test_host_that_is_none_is_refused(new_node, host, cause):
    assert cause in new_node().refusal("--replica-announce-ip", host)
