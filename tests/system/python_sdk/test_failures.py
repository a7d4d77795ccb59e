import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import lapse
from harness.certificates import Authority
from harness.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.release_only

MEGABYTE = 1 << 20


def eventually(call, error, words):
    """With a short timeout, a loaded machine may run out of time before it learns the cause."""

    def names_the_cause():
        with pytest.raises(error) as caught:
            call()
        return words in str(caught.value)

    wait_until(names_the_cause, f"the error said {words!r}")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("", "host is missing"),
        ("7379", "host is missing"),
        ("redis://:secret@host", "scheme"),
        ("lapse://:secret", "host is missing"),
        ("lapse://default:secret", "port is not a number"),
        ("lapse://secret@host", ":PASSWORD@HOST"),
        ("lapse://ada:secret@host", ":PASSWORD@HOST"),
        ("lapse://:secret@host:65536", "1 to 65535"),
        ("lapse://host,", "host is missing"),
        ("lapse://ho st", "not a name"),
        ("lapse://[:::]", "not a name"),
        ("lapse://host/x", "database"),
        ("lapse://host/4294967296", "database"),
        ("lapse://host?password=secret", "none of tls_ca"),
        ("lapse://host?tls_ca=a", "needs lapses://"),
        ("lapses://host?tls_cert=a", "go together"),
        ("lapse://host?read=fast", "read must be"),
        ("lapse://host?read=-1", "read must be"),
        ("lapse://host?timeout=0", "timeout must be positive"),
        ("lapse://host?timeout=nan", "timeout must be a number"),
        ("lapse://host?timeout=1s", "timeout is not a number"),
        ("lapse://host?timeout=1&timeout=2", "exactly one value"),
    ],
)
def test_a_wrong_url_is_named_and_not_quoted(url, words):
    with pytest.raises(lapse.UrlError, match=words) as caught:
        lapse.Client(url)
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_a_url_may_be_spelled_in_many_ways():
    client = lapse.Client("\ufeff LAPSE://default:a@b/c?@one,[::1]:2,3.4.5.6:7/?read=0\r\n")
    assert repr(client) == "<lapse.Client one:7379,[::1]:2,3.4.5.6:7>"


def test_the_password_guards_the_whole_cluster(new_node, connect):
    password = "p@ss:/wörd%"
    primary = new_node().start("--requirepass", password)
    replica = new_node().follow(primary, "--requirepass", password, "--masterauth", password)
    assert connect(f"lapse://:p%40ss:/w%C3%B6rd%25@{replica.address}").set("k", "v")
    assert connect(replica.url, password=password, read="primary").get("k") == b"v"
    with pytest.raises(lapse.AuthenticationError, match="NOAUTH"):
        connect(replica.url).get("k")
    wrong = connect(f"lapse://:secret@{new_node().address},{primary.address}")
    for call in (lambda: wrong.set("k", "w"), wrong.watch):
        with pytest.raises(lapse.AuthenticationError, match="WRONGPASS") as caught:
            call()
        assert "secret" not in f"{caught.value} {wrong!r}"


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_reaches_the_nodes_that_are_discovered(new_node, connect, authority, mutual):
    primary = new_node().start(*authority.node_flags(mutual=mutual))
    replica = new_node().follow(primary, *authority.node_flags(mutual=mutual))
    cache = connect(f"lapses://{replica.address}?{authority.url_query(mutual=mutual)}")
    assert cache.set("k", "v" * MEGABYTE)
    assert cache.get("k") == b"v" * MEGABYTE


def test_each_fault_in_certificates_is_named(new_node, connect, authority, tmp_path):
    stranger = Authority(tmp_path / "stranger", names="DNS:elsewhere")
    node = new_node().start(*authority.node_flags(mutual=True))
    misnamed = new_node().start(*stranger.node_flags())
    trusting = f"{node.address}?tls_ca={authority.ca}"
    faults = {
        f"{node.address}?{stranger.url_query()}": "certificate is not accepted",
        f"{misnamed.address}?{stranger.url_query()}": "IP address mismatch",
        trusting: "wants a client certificate",
        f"{trusting}&tls_cert={stranger.cert}&tls_key={stranger.key}": "client certificate",
        f"{trusting}&tls_cert={stranger.cert}&tls_key={authority.key}": "cannot use tls_cert",
        f"{node.address}?tls_ca={tmp_path}/absent": "tls_ca .*absent.*No such file",
    }
    for rest, words in faults.items():
        with pytest.raises(lapse.TlsError, match=words):
            connect(f"lapses://{rest}").get("k")
    plain = connect(node.url, timeout=0.5)
    eventually(lambda: plain.get("k"), lapse.UnavailableError, "lapses://")


def test_the_wrong_port_or_scheme_is_named(primary, connect, authority):
    resp = connect(f"127.0.0.1:{primary.port}", timeout=0.5)
    eventually(lambda: resp.get("k"), lapse.UnavailableError, "grpc-port")
    tls = connect(f"lapses://{primary.address}?{authority.url_query()}", timeout=0.5)
    eventually(lambda: tls.get("k"), lapse.LapseError, "use lapse://")


def test_a_dead_node_is_named_and_used_again_once_it_is_back(primary, cache):
    cache.set("k", "v")
    primary.kill()
    hasty = cache.with_options(timeout=0.3)
    cause = f"cannot reach {primary.address}: Connection refused"
    for call in (lambda: hasty.get("k"), lambda: hasty.set("k", "w"), hasty.watch):
        eventually(call, lapse.UnavailableError, cause)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(cache.increment, "n")
        primary.restart()
        assert waiting.result() == 1
    assert cache.get("k") == b"v"


def test_a_frozen_node_ends_each_call_at_its_deadline(primary, cache, connect):
    cache.set("k", "v")
    primary.freeze()
    silence = f"{primary.address} did not answer"
    for client in (cache.with_options(timeout=0.3), connect(primary.url, timeout=0.3)):
        with pytest.raises(lapse.UnavailableError, match=silence):
            client.get("k")
        with pytest.raises(lapse.UnavailableError, match=silence):
            client.watch()
    with pytest.raises(lapse.UnavailableError, match=silence):
        connect(primary.url, timeout=0.3).set("k", "never sent")
    primary.thaw()
    assert cache.get("k") == b"v"


async def test_a_node_that_is_slow_to_connect_to_is_reached(async_cache, monkeypatch):
    loop = asyncio.get_running_loop()
    connect = loop.create_connection

    async def connect_slowly(*arguments, **options):
        await asyncio.sleep(0.1)
        return await connect(*arguments, **options)

    monkeypatch.setattr(loop, "create_connection", connect_slowly)
    monkeypatch.setattr("lapse._node._SHORTEST_PROBE_TIMEOUT_S", 0.02)
    assert await async_cache.set("k", "v")


async def test_an_unanswered_write_is_in_doubt_and_is_not_repeated(primary, async_cache):
    await async_cache.increment("n")
    # The loop stands still, so the client cannot notice before it sends.
    primary.freeze()
    with pytest.raises(lapse.OutcomeUnknownError, match="did not answer"):
        await async_cache.with_options(timeout=0.5).increment("n")
    primary.thaw()
    assert await async_cache.increment("n") in (2, 3)


async def test_a_crash_leaves_a_sent_write_in_doubt_and_a_read_is_retried(primary, async_cache):
    await async_cache.increment("n")
    await async_cache.get("n")
    primary.freeze()
    write = asyncio.create_task(async_cache.increment("n"))
    read = asyncio.create_task(async_cache.get("n"))
    for _ in range(10):  # Turns of the loop, in which both are sent.
        await asyncio.sleep(0)
    primary.kill()
    with pytest.raises(lapse.OutcomeUnknownError, match="was lost"):
        await write
    primary.restart()
    assert await read == b"1"


def test_a_refused_write_is_retried_until_its_deadline(primary, cache):
    primary.run("CONFIG", "SET", "min-replicas-to-write", 1)
    hasty = cache.with_options(timeout=0.5)
    eventually(lambda: hasty.increment("n"), lapse.LapseError, "NOREPLICAS")
    refusals = primary.info()["total_error_replies"]
    with ThreadPoolExecutor() as pool:
        write = pool.submit(cache.increment, "m")
        wait_until(lambda: primary.info()["total_error_replies"] > refusals + 1)
        primary.run("CONFIG", "SET", "min-replicas-to-write", 0)
        assert write.result() == 1


async def test_a_size_limit_is_named_and_harms_no_other_call(new_node):
    node = new_node().start("--grpc-max-message-size", "3mb")
    cache = lapse.AsyncClient(node.url, timeout=PATIENCE_S)
    fits, too_large = b"x" * (3 * MEGABYTE - 200), b"x" * (3 * MEGABYTE)
    node.run("SET", "huge", too_large)
    calls = [cache.set("a", fits), cache.set("b", too_large), cache.set("c", "small")]
    first, refused, last = await asyncio.gather(*calls, return_exceptions=True)
    # No two of these replies fit in one message.
    calls = [cache.get(key) for key in ("a", "a", "huge", "a", "c")]
    *values, unreadable, value, small = await asyncio.gather(*calls, return_exceptions=True)
    assert (first, last, small) == (True, True, b"small")
    assert [*values, value] == [fits] * 3
    for error in (refused, unreadable):
        assert isinstance(error, lapse.TooLargeError)
        assert "grpc-max-message-size" in str(error)
    async with cache.batch() as batch:
        slots = [batch.get("a") for _ in range(3)]
    assert [slot.result() for slot in slots] == [fits] * 3


def test_a_write_whose_reply_is_too_large_changes_nothing(new_node, connect):
    node = new_node().start("--grpc-max-message-size", "2mb")
    cache = connect(node.url)
    huge = b"x" * (2 * MEGABYTE)
    for command in (("SET", "k"), ("RPUSH", "l"), ("SADD", "s"), ("ZADD", "z", 1)):
        node.run(*command, huge)
    position = node.info()["master_repl_offset"]
    commands = ["GETDEL k", "GETSET k v", "SET k v GET", "GETEX k EX 9", "LPOP l", "RPOP l 1"]
    commands += ["LMOVE l m LEFT LEFT", "LMPOP 1 l LEFT", "SPOP s", "ZPOPMIN z", "ZMPOP 1 z MAX"]
    for command in commands:
        with pytest.raises(lapse.TooLargeError):
            cache.command(*command.split())
    assert node.info()["master_repl_offset"] == position


def test_a_batch_that_fails_midway_repeats_no_write_and_keeps_its_results(primary, cache):
    batch = cache.with_options(timeout=2).batch()
    first = batch.increment("n")
    batch.command("CONFIG", "SET", "min-replicas-to-write", 1)
    last = batch.increment("n")
    cache.get("connected")
    with pytest.raises(lapse.UnavailableError, match="NOREPLICAS"):
        batch.run()
    assert (first.result(), primary.run("GET", "n")) == (1, b"1")
    with pytest.raises(lapse.UnavailableError):
        last.result()
