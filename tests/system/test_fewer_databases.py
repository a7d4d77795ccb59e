"""A replica whose `databases` is lower than its primary's."""

import pytest

from harness.waiting import wait_until

REFUSAL = "the primary uses database 9 but the replica's 'databases' is 4"


def await_refusal(replica):
    wait_until(lambda: REFUSAL in str(replica.info().get("master_link_error")))
    assert replica.info()["master_link_status"] == "down"


def test_it_follows_while_the_primary_keeps_to_those_that_it_has(new_node, primary):
    primary.redis(db=9).pipeline().set("gone", 1).delete("gone").execute()
    primary.redis(db=3).set("in-snapshot", 1)
    replica = new_node().follow(primary, "--databases", 4)
    primary.redis(db=3).set("in-stream", 1)
    replica.catch_up(primary)
    assert replica.redis(db=3).exists("in-snapshot", "in-stream") == 2


@pytest.mark.parametrize("durable", ["yes", "no"])
@pytest.mark.parametrize("command", [("MOVE", "other", 9), ("SWAPDB", 1, 9)], ids=["key", "swap"])
def test_it_refuses_a_record_and_keeps_its_data(new_node, primary, durable, command):
    primary.run("MSET", "kept", 1, "other", 1)
    replica = new_node().follow(primary, "--databases", 4, "--appendonly", durable)
    primary.run(*command)
    await_refusal(replica)
    assert replica.run("EXISTS", "kept", "other") == 2
    assert primary.info()["sync_full"] == 1


def test_it_restarts_with_its_data_and_resumes_once_it_has_enough(new_node, primary):
    primary.run("SET", "kept", 1)
    replica = new_node().follow(primary, "--databases", 4)
    primary.redis(db=9).set("beyond", 1)
    await_refusal(replica)
    await_refusal(replica.restart())
    assert replica.run("GET", "kept") == b"1"

    replica.stop()
    assert replica.follow(primary).redis(db=9).get("beyond") == b"1"
    assert primary.info()["sync_full"] == 1


def test_it_is_refused_a_snapshot_before_it_drops_anything(new_node, primary):
    primary.redis(db=9).set("beyond", 1)
    node = new_node().start("--databases", 4, "--appendonly", "no")
    node.run("SET", "mine", 1)
    node.run("REPLICAOF", "127.0.0.1", primary.port)
    await_refusal(node)
    assert node.run("GET", "mine") == b"1"
    assert primary.info()["sync_full"] == 0

    primary.redis(db=9).delete("beyond")
    node.catch_up(primary)
