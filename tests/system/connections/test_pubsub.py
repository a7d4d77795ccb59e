"""Publish and subscribe on one node."""

import random
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.waiting import wait_until


def subscribed(client, command, *names):
    client.send([command, *names])
    for _ in names:
        assert command.lower() in client.read()
    return client


def heard(client):
    """What a RESP2 subscriber has been sent so far."""
    client.send("PING")
    return list(iter(client.read, ["pong", ""]))


@pytest.mark.parametrize("protocol", [2, 3])
def test_subscribers_of_every_thread_hear_channels_and_patterns(primary, talk, protocol):
    mark, nil = ([], "$-1") if protocol == 2 else ([">"], None)
    listeners = [talk(primary, protocol) for _ in range(2)]
    publisher = talk(primary)

    def expect(*pushes):
        for listener in listeners:
            assert [listener.read() for _ in pushes] == [[*mark, *push] for push in pushes]

    for listener in listeners:
        listener.send("SUBSCRIBE news news other", "PSUBSCRIBE n*")
    expect(["subscribe", "news", 1], ["subscribe", "news", 1], ["subscribe", "other", 2])
    expect(["psubscribe", "n*", 3])
    assert [publisher("PUBLISH", name, "hi") for name in ("news", "night", "day")] == [4, 2, 0]
    expect(["message", "news", "hi"], ["pmessage", "n*", "news", "hi"])
    expect(["pmessage", "n*", "night", "hi"])

    assert sorted(publisher("PUBSUB", "CHANNELS")) == ["news", "other"]
    assert publisher("PUBSUB", "CHANNELS", "o*") == ["other"]
    assert publisher("PUBSUB", "NUMSUB", "news", "night") == ["news", 2, "night", 0]
    assert publisher("PUBSUB", "NUMPAT") == 1
    info = primary.info()
    assert [info["pubsub_" + name] for name in ("clients", "channels", "patterns")] == [2, 2, 1]

    for listener in listeners:
        listener.send("UNSUBSCRIBE other no", "UNSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE")
    expect(["unsubscribe", "other", 2], ["unsubscribe", "no", 2], ["unsubscribe", "news", 1])
    expect(["unsubscribe", nil, 1], ["punsubscribe", "n*", 0])
    assert [publisher("PUBLISH", "news", "late"), listeners[0]("PING")] == [0, "+PONG"]


def test_only_resp3_runs_other_commands_while_subscribed(primary, talk):
    old = subscribed(talk(primary), "SUBSCRIBE", "a")
    assert old("SET", "k", "v").startswith("-ERR Can't execute 'set': only (P|S)SUBSCRIBE")
    assert old("PING", "x") == ["pong", "x"]
    new = subscribed(talk(primary, 3), "SUBSCRIBE", "a")
    new.send("PUBLISH a mine", "GET k", "PING")
    assert [new.read() for _ in range(4)] == [2, [">", "message", "a", "mine"], None, "+PONG"]
    old.send("QUIT")
    assert old.rest().endswith(b"mine\r\n+OK\r\n")
    new.close()
    wait_until(lambda: primary.info()["pubsub_channels"] == 0)


def test_names_and_messages_may_be_any_bytes(primary, talk):
    name, message = "a b\r\n+OK\r\n\0", "\r\n$5\r\n" * 100_000
    listener = subscribed(subscribed(talk(primary), "SUBSCRIBE", name, ""), "PSUBSCRIBE", "*\r\n*")
    assert [primary.run("PUBLISH", name, message), primary.run("PUBLISH", "", "")] == [2, 1]
    assert heard(listener) == [
        ["message", name, message],
        ["pmessage", "*\r\n*", name, message],
        ["message", "", ""],
    ]


def test_grpc_transactions_and_scripts_publish(primary, talk):
    listener = subscribed(talk(primary), "SUBSCRIBE", "a")
    called = primary.call("CacheService/Command", arguments=[b"PUBLISH", b"a", b"grpc"])
    client = talk(primary)
    client.send("MULTI", "SET k v", "PUBLISH a multi", "EXEC")
    assert (called.value.integer, [client.read() for _ in range(4)][-1]) == (1, ["+OK", 1])
    assert client("EVAL", "return redis.call('PUBLISH', 'a', 'script')", 0) == 1
    assert [message[2] for message in heard(listener)] == ["grpc", "multi", "script"]


def test_all_hear_one_order_which_is_that_of_the_transactions(primary, replica, talk):
    listeners = [subscribed(talk(node), "SUBSCRIBE", "a") for node in (primary, primary, replica)]
    publishers = [talk(primary) for _ in range(4)]

    def publish(client):
        order = {}
        for _ in range(200):
            message = f"{id(client)}:{len(order)}"
            client.send("MULTI", "INCR n", ["PUBLISH", "a", message], "EXEC")
            order[[client.read() for _ in range(4)][-1][0]] = message
        return order

    with ThreadPoolExecutor() as pool:
        order = {n: text for part in pool.map(publish, publishers) for n, text in part.items()}
    for listener in listeners:
        assert [listener.read()[2] for _ in order] == [order[n] for n in range(1, 801)]


def test_no_message_follows_the_end_of_its_subscription(primary, talk):
    listener, publisher = talk(primary), talk(primary)
    for _ in range(100):
        subscribed(listener, "SUBSCRIBE", "a")
        publisher.send(*["PUBLISH a x"] * 200)
        listener.send("UNSUBSCRIBE")
        messages = list(iter(listener.read, ["unsubscribe", "a", 0]))
        assert sum(publisher.read() for _ in range(200)) == len(messages)
        assert listener("PING") == "+PONG"


@pytest.mark.parametrize("requests", ["SET k v;PUBLISH a set", "MULTI;PUBLISH a set;SET k v;EXEC"])
def test_no_one_hears_of_a_write_that_the_log_lacks(primary, replica, talk, requests):
    listeners = [subscribed(talk(node), "SUBSCRIBE", "a") for node in (primary, replica)]
    unlimited = resource.prlimit(primary.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(primary.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
    talk(primary).send(*requests.split(";"))

    def is_held():
        (fields,) = primary.redis().client_list("pubsub")
        return int(fields["omem"]) > 0 and primary.info()["aof_last_write_status"] == "err"

    wait_until(is_held)
    assert heard(listeners[1]) == []
    assert is_held()
    resource.prlimit(primary.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert [listener.read() for listener in listeners] == [["message", "a", "set"]] * 2


@pytest.mark.parametrize("limit", ["4mb 0 0", "0 4mb 0"])
def test_a_subscriber_that_never_reads_is_closed_and_others_miss_nothing(primary, talk, limit):
    primary.run("CONFIG", "SET", "client-output-buffer-limit", "pubsub " + limit)
    deaf, reader = (subscribed(talk(primary), "SUBSCRIBE", "a") for _ in range(2))
    publisher = talk(primary)
    for number in range(1000):
        message = f"{number:>100000}"
        receivers = publisher("PUBLISH", "a", message)
        assert reader.read() == ["message", "a", message]
        if receivers == 1:
            break
    assert 40 < number < 400
    assert len(deaf.rest()) < (number - 40) * 100_000
    assert primary.info()["client_output_buffer_limit_disconnections"] == 1
    assert "exceed client-output-buffer-limit" in primary.output()


def test_unsubscribing_does_not_hide_that_a_message_was_missed(primary, talk):
    primary.run("CONFIG", "SET", "client-output-buffer-limit", "pubsub 500 0 0")
    client = subscribed(talk(primary, 3), "SUBSCRIBE", "a")
    client.send(["PUBLISH", "a", "x" * 500], "UNSUBSCRIBE")
    assert b"message\r\n" not in client.rest()
    assert primary.info()["client_output_buffer_limit_disconnections"] == 1


def test_a_subscriber_that_pings_but_never_reads_is_closed_too(primary, talk):
    primary.run("CONFIG", "SET", "client-output-buffer-limit", "pubsub 4mb 0 0")
    deaf, publisher = subscribed(talk(primary), "SUBSCRIBE", "a"), talk(primary)
    # If nothing was being sent at the overflow, it gets an error and an end in place of a reset.
    with suppress(ConnectionError):
        for _ in range(1000):
            publisher("PUBLISH", "a", "x" * 100_000)
            deaf.send("PING")
        deaf.rest()
    assert primary.info()["client_output_buffer_limit_disconnections"] == 1


def test_a_slow_subscriber_within_the_limit_gets_everything(primary, talk):
    listener, publisher = subscribed(talk(primary), "SUBSCRIBE", "a"), talk(primary)
    messages = [f"{number:>100000}" for number in range(200)]
    assert {publisher("PUBLISH", "a", message) for message in messages} == {1}
    assert [listener.read()[2] for _ in messages] == messages


def test_output_limits_are_kept_for_each_class(new_node, talk):
    option = "client-output-buffer-limit"
    flags = [f"--{option}", "pubsub", "1mb", 0, 0, f"--{option}", "replica", 1, 2, 3]
    node = new_node().start(*flags)
    client = talk(node)
    for bad, error in [
        ("pubsub 1 1", "Wrong number"),
        ("a 1 1 1", "class"),
        ("pubsub 1 x 1", "soft"),
    ]:
        assert error in client("CONFIG", "SET", option, bad)
    assert client("CONFIG", "GET", option)[1] == "normal 0 0 0 slave 1 2 3 pubsub 1048576 0 0"
    subscribed(client, "SUBSCRIBE", "a")
    node.run("PUBLISH", "a", "x" * 2**20)
    assert client.rest() == b"-ERR the messages that are not read exceed %s\r\n" % option.encode()


def test_subscriptions_past_a_limit_are_refused_whole(primary, talk):
    primary.run("CONFIG", "SET", "client-subscription-limit", "1mb")
    names = [f"{number:0256}" for number in range(2048)]
    client = talk(primary)
    for request, error in [
        (["SUBSCRIBE", *names, "one more"], "exceed client-subscription-limit"),
        (["PSUBSCRIBE", *range(128)], "exceed client-subscription-limit"),
        (["PSUBSCRIBE", *(f"*{n}*" for n in range(8))], "exceed client-subscription-limit"),
        (["SUBSCRIBE", "a", "c" * 65537], "at most 65536 bytes"),
        (["PUBLISH", "c" * 65537, "x"], "at most 65536 bytes"),
        (["PSUBSCRIBE", "a", "p" * 1025], "at most 1024 bytes"),
        (["PSUBSCRIBE", "a", "*" + "?" * 33 + "*"], "at most 32 bytes"),
        (["PUBSUB", "CHANNELS", "*" + "?" * 33 + "*"], "at most 32 bytes"),
    ]:
        assert error in client(*request)
        assert client("PING") == "+PONG"
    subscribed(client, "SUBSCRIBE", *names)
    assert "exceed" in client("SUBSCRIBE", "a")
    assert client("SUBSCRIBE", names[0])[2] == 2048
    assert talk(primary)("SUBSCRIBE", "a")[2] == 1
    assert [client("UNSUBSCRIBE", names[0])[2], client("SUBSCRIBE", "a")[2]] == [2047, 2048]


def test_patterns_built_to_backtrack_are_matched(primary, talk):
    stars, long_part = "*a" * 500 + "*b", "*" + "a" * 1000 + "b*"
    listener = subscribed(talk(primary), "PSUBSCRIBE", stars, long_part, "*" + "?" * 1000 + "b")
    assert primary.run("PUBLISH", "a" * 65536, "x") == 0
    assert primary.run("PUBLISH", "a" * 65535 + "b", "x") == len(heard(listener)) == 3
    subscribed(talk(primary), "PSUBSCRIBE", "c*" + "?" * 31 + "d*")
    assert [primary.run("PUBLISH", "c" * size + "de", "x") for size in (31, 32, 65000)] == [0, 1, 1]


def test_patterns_match_channels_as_they_match_keys(primary, talk):
    draw = random.Random(7)
    names = {"".join(draw.choices("aabb]*\\-", k=draw.randint(1, 6))) for _ in range(300)}
    subscribed(talk(primary), "SUBSCRIBE", *names)
    client = talk(primary)
    client("MSET", *(word for name in names for word in (name, "")))
    pieces = [*"aabb****??[]^-\\", "[ab]", "[^a]", "[a-b]", "\\*"]
    fruitful = 0
    for _ in range(2000):
        pattern = "".join(draw.choices(pieces, k=draw.randint(0, 6)))
        keys = sorted(client("KEYS", pattern))
        assert sorted(client("PUBSUB", "CHANNELS", pattern)) == keys, pattern
        fruitful += 0 < len(keys) < len(names)
    assert fruitful > 500
