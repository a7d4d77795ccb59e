"""What requirepass guards, on both ports and between nodes."""

import re
import subprocess
from contextlib import suppress

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from harness import raw, rpc
from harness.paths import BUILD
from harness.waiting import PATIENCE_S, wait_until

PASSWORD = "open: sésame"
NOAUTH = b"-NOAUTH Authentication required.\r\n"
WRONGPASS = b"-WRONGPASS invalid username-password pair or user is disabled.\r\n"
HEALTH = {"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"}


@pytest.fixture
def node(new_node):
    return new_node().start("--requirepass", PASSWORD)


@pytest.fixture
def primary(new_node):
    """It has no password."""
    return new_node().start()


def talk(node, *requests):
    """The replies to `requests` on one connection that has not logged in."""
    replies = raw.last_words(raw.connect(node.port), b"".join(requests) + b"QUIT\r\n")
    assert replies.endswith(b"+OK\r\n")
    return replies.splitlines(keepends=True)[:-1]


def outcome(channel, path, metadata=()):
    """Any kind of RPC takes one empty message. Returns the code and text of its first answer."""
    call = channel.stream_stream(path)(iter([b""]), PATIENCE_S, metadata)
    try:
        next(call, None)
    except grpc.RpcError:
        return call.code(), call.details()
    call.cancel()
    return grpc.StatusCode.OK, ""


def served_paths(channel):
    reflection = ProtoReflectionDescriptorDatabase(channel)
    services = map(DescriptorPool(reflection).FindServiceByName, reflection.get_services())
    return {f"/{each.full_name}/{method.name}" for each in services for method in each.methods}


def test_no_command_but_those_of_logging_in_and_out_works_without_the_password(node):
    table = subprocess.check_output([BUILD / "bin/reference", "commands"])
    names = {row.split()[1].strip(b"`") for row in table.splitlines() if row.startswith(b"| `")}
    exempt = {b"AUTH", b"HELLO", b"QUIT", b"RESET"}
    assert names > {b"GET", b"PING", b"SHUTDOWN", b"EVAL", b"SUBSCRIBE", *exempt}
    node.run("SET", "1", "kept")
    before = node.info()

    for name in names - exempt:
        # As in Redis, the number of arguments is checked first.
        replies = talk(node, *(raw.encode(name, *[b"1"] * count) for count in range(10)))
        wrong_count = b" wrong number of arguments for '%s' command\r\n" % name.lower()
        assert {reply for reply in replies if not reply.endswith(wrong_count)} == {NOAUTH}, name
    hello, reset, get = talk(node, b"HELLO 3\r\n", b"RESET\r\n", b"GET 1\r\n")
    assert (hello.split()[0], reset, get) == (b"-NOAUTH", b"+RESET\r\n", NOAUTH)

    assert node.info()["master_repl_offset"] == before["master_repl_offset"]
    assert node.run("GET", "1") == b"kept"


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_no_rpc_but_health_works_without_the_password(new_node, authority, stack, tls):
    node = new_node().start(*(authority.node_flags() if tls else ()))
    credentials = grpc.ssl_channel_credentials(authority.ca.read_bytes()) if tls else None
    channel = stack.enter_context(rpc.open_channel(node.address, credentials))
    paths = served_paths(channel)
    assert paths > rpc.all_paths() | HEALTH, "reflection itself is one more"
    node.run("CONFIG", "SET", "requirepass", PASSWORD)

    for path in paths - HEALTH:
        for metadata, word in ((), "NOAUTH"), (rpc.basic("wrong"), "WRONGPASS"):
            code, text = outcome(channel, path, metadata)
            assert (code, text.split()[0]) == (grpc.StatusCode.UNAUTHENTICATED, word), path
        code, _ = outcome(channel, path, rpc.basic(PASSWORD))
        assert code not in {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.UNIMPLEMENTED}, path
    for path in HEALTH:
        assert outcome(channel, path) == (grpc.StatusCode.OK, "")


def test_auth_takes_the_password_with_or_without_the_default_user(node):
    secret = PASSWORD.encode()
    for login in [secret], [b"default", secret]:
        assert talk(node, raw.encode(b"AUTH", *login), b"PING\r\n") == [b"+OK\r\n", b"+PONG\r\n"]
    wrong = [[b""], [secret[:-1]], [secret + b"\0"], [b"admin", secret], [b"default", b"x"]]
    for login in wrong:
        assert talk(node, raw.encode(b"AUTH", *login), b"PING\r\n") == [WRONGPASS, NOAUTH]
    assert node.info()["acl_access_denied_auth"] == len(wrong)


def test_node_without_a_password_answers_auth_as_redis_does_and_ignores_the_header(primary):
    alone, named = talk(primary, b"AUTH x\r\n", b"AUTH default x\r\n")
    assert alone.startswith(b"-ERR AUTH <password> called without any password configured")
    assert named == b"+OK\r\n"
    with rpc.open_channel(primary.address) as channel:
        assert rpc.call(channel, "AdminService/Status", [("authorization", "junk")]).run_id


def test_forms_of_the_authorization_header(new_node, stack):
    node = new_node().start("--requirepass", "a:b c")
    channel = stack.enter_context(rpc.open_channel(node.address))
    for header, word in {
        "Bearer a:b c": "",
        "bearer a:b c": "",
        rpc.basic("a:b c")[0][1]: "",
        rpc.basic("a:b c", user="")[0][1]: "",
        rpc.basic("a:b c", user="admin")[0][1]: "WRONGPASS",
        "Bearer a:b": "WRONGPASS",
        "a:b c": "NOAUTH",
        "Basic a:b c": "NOAUTH",
        "Basic YWJj": "NOAUTH",
        "": "NOAUTH",
    }.items():
        _, text = outcome(channel, "/lapse.v1.CacheService/Get", [("authorization", header)])
        assert text.partition(" ")[0] == word, header
        assert "a:b" not in text


def test_longest_password_works_on_both_ports(new_node):
    node = new_node().start("--requirepass", "x" * 4096)
    assert node.call("AdminService/Status").run_id == node.info()["run_id"]
    assert "at most 4096 bytes" in new_node().refusal("--requirepass", "x" * 4097)


def test_new_password_spares_the_connections_that_are_in(primary):
    early = primary.redis(single_connection_client=True)
    early.config_set("requirepass", "first")
    assert talk(primary, b"PING\r\n") == [NOAUTH]
    early.config_set("requirepass", "second")
    assert talk(primary, b"AUTH first\r\n", b"AUTH second\r\n") == [WRONGPASS, b"+OK\r\n"]
    early.config_set("requirepass", "")
    assert talk(primary, b"PING\r\n") == [b"+PONG\r\n"]


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"*11\r\n", b"unauthenticated multibulk length"),
        (b"*2\r\n$4\r\nAUTH\r\n$16385\r\n", b"unauthenticated bulk length"),
    ],
)
def test_large_request_is_refused_before_login_at_its_first_line(node, sent, cause):
    assert raw.last_words(raw.connect(node.port), sent) == b"-ERR Protocol error: %s\r\n" % cause


def test_call_is_refused_before_its_message_is_measured(new_node, stack):
    node = new_node().start("--requirepass", PASSWORD, "--grpc-max-message-size", "2mb")
    channel = stack.enter_context(rpc.open_channel(node.address))
    for metadata, code in ((), "UNAUTHENTICATED"), (rpc.basic(PASSWORD), "RESOURCE_EXHAUSTED"):
        with pytest.raises(grpc.RpcError, match=code):
            rpc.call(channel, "CacheService/Set", metadata, value=bytes(3 << 20))


def test_large_request_may_follow_auth_in_one_packet(node):
    large = raw.encode(b"RPUSH", b"k", *[b"v" * 20_000] * 20)
    assert talk(node, raw.encode(b"AUTH", PASSWORD.encode()), large) == [b"+OK\r\n", b":20\r\n"]


def test_stranger_that_never_reads_is_dropped_long_before_the_usual_limits(node):
    with raw.connect(node.port) as stranger:
        with suppress(ConnectionError):
            stranger.sendall(b"PING\r\n" * 2_000_000)
        wait_until(lambda: node.info()["client_query_buffer_limit_disconnections"] == 1)
    assert " warning " not in node.output()


def test_error_does_not_echo_a_password_sent_with_an_unknown_command(node):
    [reply] = talk(node, b"LOGIN 3 AUTH default hunter2\r\n")
    assert reply.startswith(b"-ERR unknown command 'LOGIN'")
    assert b"hunter2" not in reply


@pytest.mark.parametrize(
    "start", [b"POST / HTTP/1.1", b"GET / HTTP/1.1", b"PUT /a HTTP/1.0", b"Host: localhost"]
)
def test_connection_that_speaks_http_is_dropped_before_its_body_runs(primary, start):
    assert raw.last_words(raw.connect(primary.port), start + b"\r\n\r\nSET k v\r\n") == b""
    assert primary.run("DBSIZE") == 0
    assert primary.run("SET", "protocol", "HTTP/1.1")


def test_replica_names_a_missing_or_wrong_masterauth_and_follows_once_it_is_right(node, new_node):
    node.run("SET", "k", "v")
    replica = new_node().start("--replicaof", "127.0.0.1", node.port)
    for message, next_try in ("set masterauth", "hunter2"), ("masterauth is not", PASSWORD):
        wait_until(lambda text=message: text in replica.output())
        assert message in replica.call("AdminService/Status").upstream.error
        assert replica.run("DBSIZE") == 0
        replica.run("CONFIG", "SET", "masterauth", next_try)
    replica.catch_up(node)
    assert replica.run("GET", "k") == b"v"
    assert not re.search("hunter2|sésame", node.output() + replica.output())
