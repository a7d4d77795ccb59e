"""HELLO, and the shapes of replies in each protocol."""

import grpc
import pytest

from harness import raw

DATA = ["HSET h f v", "SADD s m", "ZADD z 1.5 a inf b", "ZADD one 2 c", "RPUSH l x"]
FLAT = ["a", "1.5", "b", "inf"]
PAIRS = [["a", ",1.5"], ["b", ",inf"]]

# A request, and what Valkey answers in RESP2 and in RESP3.
SHAPES = [
    ("GET no", "$-1", None),
    ("MGET no", ["$-1"], [None]),
    ("LPOP no 1", "*-1", None),
    ("SISMEMBER s m", 1, 1),
    ("HGETALL h", ["f", "v"], ["%", "f", "v"]),
    ("HGETALL no", [], ["%"]),
    ("HKEYS h", ["f"], ["f"]),
    ("HRANDFIELD h 1 WITHVALUES", ["f", "v"], [["f", "v"]]),
    ("HSCAN h 0", ["0", ["f", "v"]], ["0", ["f", "v"]]),
    ("HINCRBYFLOAT h n 0.5", "0.5", "0.5"),
    ("SMEMBERS s", ["m"], ["~", "m"]),
    ("SMEMBERS no", [], ["~"]),
    ("SUNION s no", ["m"], ["~", "m"]),
    ("SINTER s no", [], ["~"]),
    ("SDIFF s no", ["m"], ["~", "m"]),
    ("SPOP s 1", ["m"], ["~", "m"]),
    ("SRANDMEMBER s 1", ["m"], ["m"]),
    ("ZSCORE z a", "1.5", ",1.5"),
    ("ZMSCORE z b no", ["inf", "$-1"], [",inf", None]),
    ("ZINCRBY z -3 a", "-1.5", ",-1.5"),
    ("ZRANK z a WITHSCORE", [0, "1.5"], [0, ",1.5"]),
    ("ZRANGE z 0 -1", ["a", "b"], ["a", "b"]),
    ("ZRANGE z 0 -1 WITHSCORES", FLAT, PAIRS),
    ("ZRANGEBYSCORE z 0 inf WITHSCORES", FLAT, PAIRS),
    ("ZUNION 1 z WITHSCORES", FLAT, PAIRS),
    ("ZUNION 1 z", ["a", "b"], ["a", "b"]),
    ("ZRANDMEMBER one 1 WITHSCORES", ["c", "2"], [["c", ",2"]]),
    ("ZSCAN one 0", ["0", ["c", "2"]], ["0", ["c", "2"]]),
    ("ZPOPMIN z", ["a", "1.5"], ["a", ",1.5"]),
    ("ZPOPMIN z 2", FLAT, PAIRS),
    ("ZMPOP 1 z MIN", ["z", [["a", "1.5"]]], ["z", [["a", ",1.5"]]]),
    ("ZMPOP 1 no MIN", "*-1", None),
    ("CONFIG GET timeout", ["timeout", "0"], ["%", "timeout", "0"]),
    (
        "INFO cluster",
        "# Cluster\r\ncluster_enabled:0\r\n",
        "txt:# Cluster\r\ncluster_enabled:0\r\n",
    ),
]


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_have_the_shapes_of_their_protocol(primary, talk, protocol):
    client = talk(primary, protocol)
    for request, *replies in SHAPES:
        client.send("FLUSHALL", *DATA, request)
        reply = [client.read() for _ in range(len(DATA) + 2)][-1]
        assert reply == replies[protocol - 2], request


def test_hello_describes_the_node_in_the_protocol_that_it_chooses(primary, replica, talk):
    client = talk(primary)
    number = client("CLIENT", "ID")

    def greeting(protocol):
        fields = ["server", "redis", "version", "7.2.4", "proto", protocol, "id", number]
        return [*fields, "mode", "standalone", "role", "master", "modules", []]

    client.send("HELLO", "HELLO 3", "GET no", "HELLO", "HELLO 2", "GET no")
    replies = [client.read() for _ in range(6)]
    old, new = greeting(2), ["%", *greeting(3)]
    assert replies == [old, new, None, new, old, "$-1"]
    assert talk(replica)("HELLO")[10:12] == ["role", "replica"]


def test_a_hello_that_fails_changes_nothing(new_node, talk):
    node = new_node().start("--requirepass", "secret")
    client = talk(node)
    for words, error in [
        ([4], "-NOPROTO unsupported protocol version"),
        (["three"], "-ERR Protocol version is not an integer"),
        ([3], "-NOAUTH HELLO must be called with the client already authenticated"),
        ([3, "SETNAME", "early"], "-NOAUTH HELLO"),
        ([3, "AUTH", "secret"], "-ERR Syntax error in HELLO option 'AUTH'"),
        ([3, "AUTH", "default", "wrong"], "-WRONGPASS"),
        ([3, "AUTH", "other", "secret"], "-WRONGPASS"),
        ([3, "AUTH", "default", "secret", "SETNAME", "a\r\nb"], "-ERR Client names cannot"),
    ]:
        assert client("HELLO", *words).startswith(error)
        assert client("GET", "no").startswith("-NOAUTH")
    assert node.info()["acl_access_denied_auth"] == 2
    assert [client("AUTH", "secret"), client("CLIENT", "GETNAME")] == ["+OK", "$-1"]


def test_hello_logs_in_and_names_a_client(new_node, talk):
    client = talk(new_node().start("--requirepass", "secret"))
    assert client("hello", 3, "setname", "worker", "auth", "default", "secret")[0] == "%"
    assert [client("GET", "no"), client("CLIENT", "GETNAME")] == [None, "worker"]


def test_inline_commands_may_be_quoted_and_may_choose_resp3(primary):
    request = b'set "a b" \'c d\'\n\r\nhello 3\r\nget "a\\x20b"\r\nget no\nquit\n'
    replies = raw.last_words(raw.connect(primary.port), request)
    assert replies.startswith(b"+OK\r\n%7\r\n")
    assert replies.endswith(b"$3\r\nc d\r\n_\r\n+OK\r\n")


@pytest.mark.parametrize("command", ["HELLO 3", "RESET", "CLIENT ID", "SUBSCRIBE a", "UNSUBSCRIBE"])
def test_grpc_refuses_what_needs_a_connection(primary, command):
    with pytest.raises(grpc.RpcError, match="a gRPC call keeps no state"):
        primary.call("CacheService/Command", arguments=command.encode().split())
