"""The HTTP port: where it is, and what bad or slow clients can do to it."""

import socket
from contextlib import suppress

import pytest

from harness import raw, web
from harness.waiting import wait_until


def answer(node, request):
    """Nothing, if the node resets a connection whose request it has not read."""
    with suppress(ConnectionError):
        return raw.last_words(raw.connect(node.http_port), request)
    return b""


def test_routes_need_no_password_and_forbid_caching_and_foreign_scripts(new_node):
    node = new_node().start("--requirepass", "hunter2")
    statuses = {"/healthz": 200, "/readyz": 200, "/metrics?a=b": 200, "/<script>": 404}
    for path, status in statuses.items():
        response = web.get(node.http_port, path)
        assert response.status == status
        assert "<script>" not in response.text
        assert "hunter2" not in response.text
        assert response.headers["Content-Type"].startswith("text/plain")
        assert response.headers["Cache-Control"] == "no-store"
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert web.get(node.http_port, "/healthz", "HEAD")[::2] == (200, "")
    assert web.get(node.http_port, "/metrics", "POST").status == 405


def test_default_port_that_is_taken_is_a_warning_and_a_chosen_one_an_error(stack, new_node):
    node = new_node()
    stack.enter_context(socket.create_server(("127.0.0.1", node.http_port)))
    assert "(http-port): Address already in use" in node.refusal("--http-port", node.http_port)
    assert "port and http-port are both" in node.refusal("--http-port", node.port)
    assert node.start().info()["http_port"] == 0
    assert "Serving no metrics, health checks or dashboard" in node.output()


def test_port_can_be_moved_or_closed(new_node):
    moved, closed = new_node(), new_node()
    closed.start("--http-port", 0)
    with pytest.raises(ConnectionRefusedError):
        raw.connect(closed.http_port)
    assert moved.start("--http-port", closed.http_port).info()["http_port"] == closed.http_port
    assert web.get(closed.http_port, "/healthz").text == "ok\n"


def test_malformed_requests_are_refused_and_the_node_goes_on(primary):
    start = b"GET /metrics HTTP/1.1\r\n"
    refusals = {
        raw.encode(b"FLUSHALL"): 400,
        bytes(range(256)) + b"\r\n\r\n": 400,
        b"GET /metrics HTTP/9\r\n\r\n": 400,
        b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n": 414,
        b"GET /../../etc/passwd%00 HTTP/1.1\r\n\r\n": 404,
        start + b"A: b\r\n" * 3000: 400,
        start + b"Range: bytes=" + b"9" * 8000 + b"-\r\n\r\n": 416,
        b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n": 405,
    }
    for request, status in refusals.items():
        assert answer(primary, request).startswith(b"HTTP/1.1 %d " % status), request[:50]
    assert b" 200 OK" not in answer(primary, b"GET /" + b"a" * 1_000_000)
    assert web.get(primary.http_port, "/readyz").status == 200


def test_ranges_and_encodings_cannot_multiply_the_work(primary):
    headers = {"Range": "bytes=" + ",".join(["0-"] * 2000), "Accept-Encoding": "br, gzip"}
    assert web.get(primary.http_port, "/healthz", **headers)[::2] == (200, "ok\n")


def test_idle_and_slow_clients_keep_out_neither_checks_nor_a_stop(stack, primary):
    connections = []
    for number in range(200):
        connections.append(stack.enter_context(raw.connect(primary.http_port)))
        connections[-1].sendall((b"", b"GET /hea", b"GET /metrics HTTP/1.1\r\n\r\n")[number % 3])
    assert web.get(primary.http_port, "/healthz").status == 200
    assert web.scrape(primary.http_port)["ready"] == 1
    assert primary.run("PING")
    assert connections[0].recv(1) == b""
    assert primary.stop() == 0


@pytest.mark.release_only
def test_request_that_trickles_in_is_cut_off(stack, primary):
    connection = stack.enter_context(raw.connect(primary.http_port))
    connection.sendall(b"GET /metrics HTTP/1.1\r\nA: ")
    connection.settimeout(0.1)

    def trickle():
        connection.sendall(b"a")
        with suppress(TimeoutError):
            return connection.recv(100)
        return None

    assert wait_until(trickle).startswith(b"HTTP/1.1 400 ")
