"""Messages on their way down the replication stream."""

import subprocess

from harness.paths import LAPSED
from harness.waiting import wait_until


def listen(talk, node):
    client = talk(node)
    assert client("SUBSCRIBE", "a") == ["subscribe", "a", 1]
    return client


def wait_until_received(replica, primary):
    goal = primary.info()["master_repl_offset"]
    wait_until(lambda: replica.info()["slave_read_repl_offset"] >= goal)


def test_a_message_comes_behind_its_writes_all_down_a_chain(primary, new_node, talk):
    delayed = new_node().follow(primary, "--replica-apply-delay-ms", 20)
    chained = new_node().follow(delayed, "--replica-apply-delay-ms", 20)
    ends = [(listen(talk, node), talk(node)) for node in (delayed, chained)]
    writer = talk(primary)
    for number in range(10):
        writer.send(f"SET k {number}", f"PUBLISH a {number}")
        writer.send("MULTI", f"PUBLISH a {number}", f"SET inside {number}", "EXEC")
        for listener, reader in ends:
            for key in ("k", "inside"):
                assert listener.read() == ["message", "a", str(number)]
                assert reader("GET", key) == str(number)


def test_messages_of_any_size_arrive_and_are_never_logged(primary, replica, talk):
    listener = listen(talk, replica)
    position = primary.info()["master_repl_offset"]
    messages = ["", "unlogged", "0123456789" * 700_000, "x" * 2**20, "last"]
    assert [primary.run("PUBLISH", "a", message) for message in messages] == [0] * 5
    assert [listener.read()[2] for _ in messages] == messages
    assert primary.info()["master_repl_offset"] == position
    primary.run("SET", "logged", "v")
    replica.catch_up(primary)
    for node in (primary, replica):
        log = subprocess.check_output([LAPSED, "--dump-log", node.dir])
        assert b"logged" in log
        assert b"unlogged" not in log


def test_what_is_published_on_a_replica_stays_there(primary, replica, new_node, talk):
    above, here, below = (listen(talk, n) for n in (primary, replica, new_node().follow(replica)))
    assert replica.run("PUBLISH", "a", "local") == 1
    primary.run("PUBLISH", "a", "all")
    assert [client.read()[2] for client in (above, here, here, below)] == [
        "all",
        "local",
        "all",
        "all",
    ]


def test_a_paused_replica_keeps_the_newest_messages_that_fit(primary, new_node, talk):
    replica = new_node().follow(primary, "--repl-pubsub-buffer-size", "1mb")
    listener = listen(talk, replica)
    replica.call("AdminService/PauseReplica")
    primary.run("SET", "k", "v")
    for number in range(30):
        primary.run("PUBLISH", "a", f"{number:>100000}")
    primary.run("PUBLISH", "a", "too large" * 400_000)
    wait_until(lambda: replica.info()["pubsub_messages_dropped"] == 21)
    assert listener("PING") == ["pong", ""]
    replica.call("AdminService/ResumeReplica")
    assert [int(listener.read()[2]) for _ in range(10)] == list(range(20, 30))
    assert replica.output().count("exceed repl-pubsub-buffer-size") == 1


def test_a_stalled_replica_costs_its_primary_no_more_than_the_limit(primary, new_node, talk):
    primary.run("CONFIG", "SET", "repl-pubsub-buffer-size", "4mb")
    stalled = new_node().follow(primary)
    late, timely = listen(talk, stalled), listen(talk, new_node().follow(primary))
    publisher = talk(primary)
    stalled.freeze()
    for number in range(300):
        publisher("PUBLISH", "a", f"{number:>100000}")
        assert int(timely.read()[2]) == number
    dropped = primary.info()["pubsub_messages_dropped"]
    assert dropped > 50
    stalled.thaw()
    numbers = [int(late.read()[2]) for _ in range(300 - dropped)]
    assert numbers == sorted(set(numbers))
    assert numbers[-40:] == list(range(260, 300))


def test_subscribers_stay_through_a_promotion(primary, replica, talk):
    listener = listen(talk, replica)
    replica.call("AdminService/PauseReplica")
    talk(primary).send("SET k v", "PUBLISH a before", "SET marker v")
    wait_until(lambda: primary.run("EXISTS", "marker"))
    wait_until_received(replica, primary)
    assert primary.stop() == 0
    wait_until(lambda: replica.info()["master_link_status"] == "down")
    replica.run("REPLICAOF", "NO", "ONE")
    replica.run("PUBLISH", "a", "after")
    assert [listener.read()[2] for _ in range(2)] == ["before", "after"]
