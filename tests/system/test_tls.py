"""TLS and mutual TLS, on both ports and between nodes."""

import os
import socket
import ssl
import subprocess

import grpc
import pytest
import redis

from harness import raw
from harness.certificates import Authority
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S, wait_until


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """No node trusts it unless told to, and its certificate is for another host."""
    return Authority(tmp_path_factory.mktemp("stranger"), "DNS:elsewhere.invalid")


@pytest.fixture
def start(new_node, authority):
    """Starts a node that speaks only TLS, on its usual ports."""

    def start(*flags):
        node = new_node()
        return node.start(*authority.node_flags(), "--port", 0, "--tls-port", node.port, *flags)

    return start


def openssl(*words):
    return subprocess.run(["openssl", *map(str, words)], check=True, capture_output=True).stdout


def client_context(authority, identity=None):
    context = ssl.create_default_context(cafile=authority.ca)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


def connect(node, context, **options):
    return context.wrap_socket(raw.connect(node.port), server_hostname="localhost", **options)


def resp_admits(node, authority, identity=None):
    try:
        with connect(node, client_context(authority, identity)) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(100) == b"+PONG\r\n"
    except ssl.SSLError as error:
        if "ALERT" not in str(error):
            raise
        return False


def grpc_admits(node, authority, identity=None):
    files = [authority.ca, *([identity.key, identity.cert] if identity else [])]
    credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))
    try:
        return bool(node.call("AdminService/Status", credentials).run_id)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            raise
        return False


@pytest.mark.parametrize("admits", [resp_admits, grpc_admits])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [("yes", [False, False, True]), ("optional", [True, False, True]), ("no", [True, True, True])],
)
def test_client_certificates_are_checked_as_told(
    start, authority, stranger, admits, mode, expected
):
    node = start("--tls-auth-clients", mode)
    assert [admits(node, authority, each) for each in (None, stranger, authority)] == expected


@pytest.mark.parametrize("port", ["port", "grpc_port"])
def test_tls_ciphers_limit_every_port(start, authority, port):
    allowed = "ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384"
    node = start("--tls-auth-clients", "no", "--tls-ciphers", allowed)

    def agreed_cipher(offered):
        context = client_context(authority)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(offered)
        context.set_alpn_protocols(["h2"])
        plain = raw.connect(getattr(node, port))
        with context.wrap_socket(plain, server_hostname="localhost") as connection:
            return connection.cipher()[0]

    assert agreed_cipher("ECDHE+AES128:ECDHE+AES256") in allowed
    with pytest.raises((ssl.SSLError, ConnectionError)):
        agreed_cipher("ECDHE+AES128")


def test_tls_ciphers_that_match_none_stop_the_start(node, authority):
    flags = [*authority.node_flags(), "--grpc-tls", "yes", "--tls-ciphers", "NOSUCH"]
    assert "tls-ciphers: no cipher match" in node.refusal(*flags)


def test_redis_cli_logs_in_over_mutual_tls(start, authority):
    node = start("--tls-auth-clients", "yes", "--requirepass", "secret")
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(node.port), "--tls"]
    command += ["--cacert", authority.ca, "--cert", authority.cert, "--key", authority.key, "PING"]
    assert subprocess.check_output(command, timeout=PATIENCE_S).startswith(b"NOAUTH")
    env = {**os.environ, "REDISCLI_AUTH": "secret"}
    assert subprocess.check_output(command, env=env, timeout=PATIENCE_S) == b"PONG\n"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_pipeline_larger_than_the_socket_buffers_comes_back_whole(start, authority, version):
    context = client_context(authority)
    context.maximum_version = version
    values = [os.urandom(size) for size in (0, 16_383, 16_384, 16_385, 9_000_000, *range(2000))]
    requests = b"".join(raw.encode(b"ECHO", value) for value in values) + b"QUIT\r\n"
    expected = b"".join(b"$%d\r\n%s\r\n" % (len(value), value) for value in values) + b"+OK\r\n"
    # A close that the node did not announce would be an error.
    connection = connect(start(), context, suppress_ragged_eofs=False)
    assert raw.last_words(connection, requests) == expected


def test_client_with_a_certificate_resumes_its_session(start, authority):
    node, context = start("--tls-auth-clients", "yes"), client_context(authority, authority)
    session = None
    for resumed in False, True:
        with connect(node, context, session=session) as connection:
            connection.sendall(b"PING\r\n")
            assert connection.recv(100) == b"+PONG\r\n"
            assert connection.session_reused == resumed
            session = connection.session


def test_protocol_error_reaches_a_client_that_is_still_sending(start, authority):
    connection = connect(start(), client_context(authority))
    reply = raw.last_words(connection, b"*1\r\n$x\r\n" + bytes(5_000_000))
    assert reply == b"-ERR Protocol error: invalid bulk length\r\n"


def test_stalled_and_broken_handshakes_hold_up_nobody(start, authority, stack):
    node = start("--io-threads", 1)
    stalled = stack.enter_context(raw.connect(node.port))
    stalled.sendall(b"\x16\x03\x01\x02")
    alert = raw.last_words(raw.connect(node.port), b"\x16\x03\x01\x00\x04" + bytes(4))
    assert alert.startswith(b"\x15\x03")
    client = node.redis(ssl=True, ssl_ca_certs=authority.ca)
    assert client.ping()
    stalled.shutdown(socket.SHUT_RDWR)
    wait_until(lambda: client.info()["connected_clients"] == 1)


def test_client_of_the_wrong_kind_fails_at_once(start, primary, authority):
    node = start()
    with pytest.raises(redis.ResponseError, match="this port speaks TLS"):
        node.run("PING")
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        node.call("AdminService/Status")
    with pytest.raises(ssl.SSLError):
        connect(primary, client_context(authority))


def test_plain_and_tls_ports_serve_the_same_data(new_node, authority, stack):
    port = reserve_ports(stack)
    node = new_node().start(*authority.node_flags(), "--tls-port", port, "--grpc-tls", "no")
    node.redis(port=port, ssl=True, ssl_ca_certs=authority.ca).set("k", "v")
    assert node.run("GET", "k") == node.call("CacheService/Get", key=b"k").value == b"v"


def test_files_may_be_saved_on_windows_joined_or_encrypted(start, authority, tmp_path):
    key = openssl("pkey", "-in", authority.key, "-aes256", "-passout", "pass:hunter2")
    text = authority.cert.read_bytes() + key + authority.ca.read_bytes()
    both = tmp_path / "both.pem"
    both.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    node = start("--tls-cert-file", both, "--tls-key-file", both, "--tls-key-file-pass", "hunter2")
    assert resp_admits(node, authority)
    assert grpc_admits(node, authority)


def test_bad_file_stops_the_start_and_is_named(new_node, authority, stranger):
    node = new_node()
    pem = authority.cert.read_bytes()
    for name, content in {
        "der": openssl("x509", "-in", authority.cert, "-outform", "der"),
        "cut": pem + pem[:300],
        "empty": b"",
        "locked": openssl("pkey", "-in", authority.key, "-aes256", "-passout", "pass:hunter2"),
    }.items():
        (node.dir / name).write_bytes(content)
    for flags, words in [
        (["--tls-cert-file", "absent"], ["tls-cert-file", "absent", "No such file"]),
        (["--tls-cert-file", "der"], ["tls-cert-file", "der", "no certificate in PEM"]),
        (["--tls-cert-file", "cut"], ["tls-cert-file", "damaged"]),
        (["--tls-ca-cert-file", "empty"], ["tls-ca-cert-file", "no certificate in PEM"]),
        (["--tls-key-file", authority.cert], ["tls-key-file", "no whole private key"]),
        (["--tls-key-file", stranger.key], [str(stranger.key), "is not the key of"]),
        (["--tls-key-file", "locked"], ["tls-key-file-pass is not set"]),
        (["--tls-key-file", "locked", "--tls-key-file-pass", "hunter3"], ["does not open it"]),
        (["--tls-key-file", ""], ["must be set together"]),
        (["--tls-key-file", "", "--tls-cert-file", ""], ["grpc-tls needs tls-cert-file"]),
        (["--tls-ca-cert-file", ""], ["needs tls-ca-cert-file", "tls-auth-clients no"]),
        (["--tls-client-key-file", authority.key], ["tls-client-cert-file and"]),
    ]:
        message = node.refusal(*authority.node_flags(mutual=True), *flags)
        assert all(word in message for word in words), message
        assert "hunter" not in message


def test_replica_follows_over_mutual_tls_with_a_password(new_node, authority, stranger):
    # The primary trusts only the authority of the replica's client certificate.
    flags = authority.node_flags(mutual=True)
    primary = new_node().start(*flags, "--tls-ca-cert-file", stranger.ca, "--requirepass", "x")
    primary.run("SET", "k", "v")
    flags += ["--tls-client-cert-file", stranger.cert, "--tls-client-key-file", stranger.key]
    assert new_node().follow(primary, *flags, "--masterauth", "x").run("GET", "k") == b"v"


def await_diagnosis(new_node, primary, flags, cause):
    replica = new_node().start("--replicaof", "127.0.0.1", primary.port, *flags)
    wait_until(lambda: f"{primary.address} {cause}" in replica.output(), f"it said {cause}")
    assert replica.info()["master_link_status"] == "down"


def test_replica_names_what_is_wrong_with_tls(new_node, start, primary, authority, stranger):
    mutual = start("--tls-auth-clients", "yes")
    misnamed = start(*stranger.node_flags())
    trusting = ["--tls-replication", "yes", "--tls-ca-cert-file", authority.ca]
    foreign = [*trusting, "--tls-cert-file", stranger.cert, "--tls-key-file", stranger.key]
    for node, flags, cause in [
        (mutual, [], "speaks TLS: set tls-replication yes"),
        (primary, trusting, "does not speak TLS"),
        (mutual, stranger.node_flags(), "shows a certificate that this node does not trust"),
        (misnamed, stranger.node_flags(), "shows a certificate that is not for 127.0.0.1"),
        (mutual, trusting, "wants a certificate from this node"),
        (mutual, foreign, "refuses this node's certificate"),
    ]:
        await_diagnosis(new_node, node, flags, cause)


def test_expired_certificate_is_named_by_its_node_and_by_a_replica(new_node, authority, tmp_path):
    request, old = tmp_path / "old.csr", tmp_path / "old.crt"
    names = ["-subj", "/CN=Old", "-addext", "subjectAltName=IP:127.0.0.1"]
    openssl("req", "-new", "-key", authority.key, *names, "-out", request)
    signer = ["-CA", authority.ca, "-CAkey", authority.ca.with_suffix(".key")]
    terms = ["-copy_extensions", "copy", "-days", -1]
    openssl("x509", "-req", "-in", request, *signer, *terms, "-out", old)
    node = new_node().start(*authority.node_flags(), "--tls-cert-file", old)
    assert 'old.crt" has expired' in node.output()
    cause = "shows a certificate that this node does not trust (certificate has expired)"
    await_diagnosis(new_node, node, authority.node_flags(), cause)
