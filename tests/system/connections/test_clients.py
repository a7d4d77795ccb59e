"""CLIENT, RESET, TIME, and the options for connections."""

import grp
import os
import signal
import stat
import tempfile
import time
from pathlib import Path

import pytest

from harness.talk import Talk
from harness.waiting import wait_until


def fields_of(line):
    return dict(field.split("=", 1) for field in line.split())


def listed(client, *conditions):
    return [fields_of(line) for line in client("CLIENT", "LIST", *conditions).splitlines()]


def ids_of(client, *conditions):
    return [int(fields["id"]) for fields in listed(client, *conditions)]


def address_of(client):
    return "{}:{}".format(*client.socket.getsockname())


def test_the_list_shows_what_each_connection_of_any_thread_is_doing(primary, talk):
    worker, listener, queueing, waiting, admin = (talk(primary) for _ in range(5))
    worker.send("HELLO 3 SETNAME worker", "CLIENT SETINFO lib-name py", "CLIENT SETINFO LIB-VER 7")
    worker.send("SELECT 3", "GET k")
    assert [worker.read() for _ in range(5)][1:] == ["+OK", "+OK", "+OK", None]
    listener.send("SUBSCRIBE a b", "PSUBSCRIBE *")
    assert [listener.read()[2] for _ in range(3)] == [1, 2, 3]
    assert [queueing("MULTI"), queueing("GET", "k")] == ["+OK", "+QUEUED"]
    waiting.send("WAIT 1 0")
    wait_until(lambda: "blocked_clients:1" in admin("INFO", "clients"))

    by_address = {fields["addr"]: fields for fields in listed(admin)}
    for client, expected in [
        (worker, "name=worker db=3 resp=3 lib-name=py lib-ver=7 cmd=get flags=N tot-cmds=5"),
        (listener, "name= sub=2 psub=1 flags=P resp=2 multi=-1"),
        (queueing, "flags=x multi=1"),
        (waiting, "flags=b cmd=wait"),
        (admin, f"cmd=client|list laddr=127.0.0.1:{primary.port}"),
    ]:
        assert fields_of(expected).items() <= by_address[address_of(client)].items()
    assert worker("CLIENT", "INFO").startswith(f"txt:id={worker('CLIENT', 'ID')} addr=")
    assert primary.redis().client_info()["cmd"] == "client|info"
    over_grpc = primary.call("CacheService/Command", arguments=[b"client", b"list"])
    assert b" name=worker " in over_grpc.value.bulk


def test_filters_choose_whom_to_list(primary, talk):
    first, second, admin = (talk(primary) for _ in range(3))
    one, two, me = (client("CLIENT", "ID") for client in (first, second, admin))
    first("CLIENT", "SETNAME", "first")
    first("SELECT", 2)
    second("SUBSCRIBE", "a")
    for conditions, expected in [
        ([], {one, two, me}),
        (["ID", two, one, 999], {one, two}),
        (["ID", one, me, "SKIPME", "yes"], {one}),
        (["TYPE", "pubsub"], {two}),
        (["TYPE", "normal", "USER", "default"], {one, me}),
        (["TYPE", "replica"], set()),
        (["NAME", "first"], {one}),
        (["DB", 2], {one}),
        (["ADDR", address_of(second)], {two}),
        (["LADDR", "127.0.0.1:1"], set()),
        (["MAXAGE", 9999], set()),
        (["IDLE", 9999], set()),
    ]:
        assert set(ids_of(admin, *conditions)) == expected, conditions


def test_kill_closes_the_chosen_and_spares_the_caller(primary, talk):
    by_id, by_address, waiting, listener, admin = (talk(primary) for _ in range(5))
    assert admin("CLIENT", "KILL", "ID", by_id("CLIENT", "ID")) == 1
    by_address("PING")
    assert admin("CLIENT", "KILL", address_of(by_address)) == "+OK"
    assert admin("CLIENT", "KILL", address_of(by_address)) == "-ERR No such client"
    listener("SUBSCRIBE", "a")
    waiting.send("WAIT 1 0")
    wait_until(lambda: "blocked_clients:1" in admin("INFO", "clients"))
    assert admin("CLIENT", "KILL", "USER", "default") == 2
    assert ids_of(admin) == [admin("CLIENT", "ID")]
    assert [client.rest() for client in (by_id, by_address, waiting, listener)] == [b""] * 4
    assert admin("PUBLISH", "a", "late") == 0

    admin.send("CLIENT KILL SKIPME no", "SET never run")
    assert admin.rest() == b":1\r\n"
    assert primary.run("EXISTS", "never") == 0


def test_bad_names_and_filters_get_errors_and_change_nothing(primary, talk):
    client, other = talk(primary), talk(primary)
    client("CLIENT", "SETNAME", "kept")
    for name in ["a b", "a\r\nid=1", "caf\xe9", "a\0"]:
        assert "names cannot contain spaces, newlines" in client("CLIENT", "SETNAME", name)
        assert "lib-ver cannot contain" in client("CLIENT", "SETINFO", "lib-ver", name)
    assert "longer than 1024 bytes" in client("CLIENT", "SETNAME", "n" * 1025)
    for request, error in [
        ("SETINFO color red", "Unrecognized option 'color'"),
        ("KILL ID 0", "client-id should be greater than 0"),
        ("KILL ID x", "syntax error"),
        ("KILL TYPE normal ID", "syntax error"),
        ("KILL TYPE odd", "Unknown client type 'odd'"),
        ("KILL USER bob", "No such user 'bob'"),
        ("KILL MAXAGE 0", "maxage should be greater than 0"),
        ("KILL DB 16", "DB number should be between 0 and 15"),
        ("LIST TYPE", "syntax error"),
        ("MAINT_NOTIFICATIONS ON", "unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."),
    ]:
        assert client("CLIENT", *request.split()) == "-ERR " + error
    assert [client("CLIENT", "GETNAME"), other("PING")] == ["kept", "+PONG"]


def test_replies_can_be_skipped_or_turned_off(primary, talk):
    client = talk(primary)
    client.send("CLIENT REPLY SKIP", "INCR n", "INCR n", "CLIENT REPLY OFF", "INCR n", "NOSUCH")
    client.send("CLIENT REPLY ON", "GET n", "CLIENT REPLY OFF", "SUBSCRIBE a", "RESET")
    replies = [client.read() for _ in range(5)]
    assert replies == [2, "+OK", "3", ["subscribe", "a", 1], "+RESET"]


def test_a_transaction_cannot_change_how_it_is_answered(primary, talk):
    client = talk(primary)
    for request in ("HELLO 3", "SUBSCRIBE a", "PUNSUBSCRIBE"):
        client.send("MULTI", request, "EXEC")
        _, queued, executed = (client.read() for _ in range(3))
        assert "not allowed inside a transaction" in queued
        assert executed.startswith("-EXECABORT")
    client.send("MULTI", "CLIENT REPLY OFF", "GET no", "EXEC")
    refused, nil = [client.read() for _ in range(4)][-1]
    assert ("not allowed inside a transaction" in refused, nil) == (True, "$-1")


def test_reset_makes_a_connection_as_new(new_node, talk):
    node = new_node().start("--requirepass", "secret")
    client = talk(node)
    client.send("HELLO 3 AUTH default secret SETNAME old", "SELECT 1", "SUBSCRIBE a", "WATCH k")
    client.send("MULTI", "SET k v", "RESET", "GET k", "AUTH secret", "EXEC", "CLIENT INFO")
    *_, reset, locked_out, _, executed, info = (client.read() for _ in range(11))
    assert (reset, executed) == ("+RESET", "-ERR EXEC without MULTI")
    assert locked_out.startswith("-NOAUTH")
    assert fields_of("name= db=0 sub=0 resp=2 flags=N").items() <= fields_of(info).items()
    assert node.run("PUBLISH", "a", "late") == 0


def test_time_is_the_wall_clock_and_stands_still_in_a_transaction(primary, talk):
    client = talk(primary)
    before_us = time.time_ns() // 1000
    seconds, micros = client("TIME")
    assert before_us <= int(seconds) * 10**6 + int(micros) <= time.time_ns() // 1000
    client.send("MULTI", "TIME", ["SET", "k", "v" * 10**6], "TIME", "EXEC")
    first, _, second = [client.read() for _ in range(5)][-1]
    assert first == second
    assert [client("READONLY"), client("READWRITE")] == ["+OK", "+OK"]


def test_timeout_closes_the_idle_but_not_those_that_wait(primary, talk):
    listener, waiting, idle, busy = (talk(primary) for _ in range(4))
    listener("SUBSCRIBE", "a")
    waiting.send("WAIT 1 0")
    idle("PING")
    assert busy("CONFIG", "SET", "timeout", 2) == "+OK"
    wait_until(lambda: not listed(busy, "ADDR", address_of(idle)))
    assert idle.rest() == b""
    # By now each thread has looked at all of its connections again.
    wait_until(lambda: len(listed(busy, "IDLE", 4)) == 2)
    assert [fields["flags"] for fields in listed(busy, "IDLE", 4, "TYPE", "normal")] == ["b"]


def test_tcp_keepalive_sets_the_timer_of_new_connections(primary, talk):
    def seconds_to_probe(client):
        """None if the kernel runs no keepalive timer for the node's end."""
        assert client("PING") == "+PONG"
        ends = [f"0100007F:{port:04X}" for port in (primary.port, client.socket.getsockname()[1])]

        def idle_timer():
            rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
            timer = next((row[5] for row in rows if row[1:3] == ends), "01")
            return None if timer.startswith("01") else timer  # A reply waits for its ACK.

        kind, ticks = wait_until(idle_timer).split(":")
        return int(ticks, 16) / os.sysconf("SC_CLK_TCK") if kind == "02" else None

    assert 0 < seconds_to_probe(talk(primary)) <= 300
    primary.run("CONFIG", "SET", "tcp-keepalive", 2**31 - 1)
    assert seconds_to_probe(talk(primary)) > 30_000
    primary.run("CONFIG", "SET", "tcp-keepalive", 0)
    assert seconds_to_probe(talk(primary)) is None


@pytest.fixture
def socket_path(stack):
    """Short, as the path of a socket must be."""
    return Path(stack.enter_context(tempfile.TemporaryDirectory())) / "lapse.sock"


def test_a_unix_socket_serves_and_goes_with_its_node(socket_path, new_node, stack):
    group = grp.getgrgid(os.getegid()).gr_name
    flags = ["--unixsocket", socket_path, "--unixsocketperm", 660, "--unixsocketgroup", group]
    node = new_node().start(*flags, "--requirepass", "secret")
    assert stat.S_IMODE(socket_path.stat().st_mode) == 0o660
    client = Talk(stack, str(socket_path))
    assert client("SET", "k", "v").startswith("-NOAUTH")
    assert [client("AUTH", "secret"), client("SET", "k", "v")] == ["+OK", "+OK"]
    info = fields_of(client("CLIENT", "INFO"))
    assert (info["flags"], info["addr"]) == ("U", f"{socket_path}:0")
    assert client("CONFIG", "GET", "unixsocketperm") == ["unixsocketperm", "660"]

    assert "(unixsocket): Address already in use" in new_node().refusal(*flags)
    assert Talk(stack, str(socket_path))("AUTH", "secret") == "+OK"

    node.restart(signal.SIGKILL)
    assert node.redis(unix_socket_path=str(socket_path)).get("k") == b"v"
    assert node.stop() == 0
    assert not socket_path.exists()


def test_a_unix_socket_that_cannot_be_made_stops_the_start(socket_path, new_node):
    def refusal(path, *flags):
        return new_node().refusal("--unixsocket", path, *flags)

    assert "107 bytes at most" in refusal("s" * 200)
    assert "No such file or directory" in refusal(socket_path / "deeper")
    assert "must be octal" in refusal(socket_path, "--unixsocketperm", 999)
    assert "no group" in refusal(socket_path, "--unixsocketgroup", "no-such-group")
    assert not socket_path.exists()
    socket_path.write_text("not a socket")
    assert "already in use" in refusal(socket_path)
    assert socket_path.read_text() == "not a socket"
