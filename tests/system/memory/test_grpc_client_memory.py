"""What gRPC clients can make a node hold, together."""

import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import rpc
from harness.waiting import PATIENCE_S, wait_until

MIB = 2**20
VALUE = b"v" * 6 * MIB
HEALTH = "/grpc.health.v1.Health/Check"
SET = "/lapse.v1.CacheService/Set"


@pytest.fixture
def small(new_node):
    """It believes that it is in a container of 256 MiB."""
    return new_node().start("--machine-memory", "256mb")


def connect(stack, node):
    """A connection of its own, which takes little of a response that is not being read."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    options += [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1)]
    return stack.enter_context(grpc.insecure_channel(node.address, options))


def send_and_never_read(stack, channel, operations):
    requests = queue.SimpleQueue()
    requests.put(rpc.encode("PipelineRequest", operations=operations))
    call = channel.stream_stream("/lapse.v1.CacheService/Pipeline")(iter(requests.get, None))
    stack.callback(requests.put, None)
    stack.callback(call.cancel)


@pytest.mark.release_only
@pytest.mark.parametrize(
    "operations",
    [[{"get": {"key": b"large"}}], [{"get": {"key": b"short"}}] * 600],
    ids=["one value", "many values"],
)
def test_readers_that_stall_are_closed_and_others_are_served(small, stack, operations):
    small.run("MSET", "large", VALUE, "short", b"v" * 10_000)
    before = small.peak_resident_bytes()
    for _ in range(40):
        send_and_never_read(stack, connect(stack, small), operations)
    wait_until(lambda: small.info()["evicted_clients"] > 0)
    assert rpc.call(connect(stack, small), "CacheService/Get", key=b"large").value == VALUE
    assert small.peak_resident_bytes() < before + 96 * MIB


def test_a_stalled_grpc_reader_gives_way_to_a_redis_client(new_node, stack):
    node = new_node().start("--maxmemory-clients", "1mb")
    node.run("SET", "large", VALUE)
    send_and_never_read(stack, connect(stack, node), [{"get": {"key": b"large"}}])
    wait_until(lambda: node.info()["mem_clients_normal"] >= len(VALUE))
    assert node.run("GET", "large") == VALUE
    assert node.info()["evicted_clients"] == 1


def test_honest_calls_take_turns_with_values_larger_than_the_budget(new_node, stack):
    node = new_node().start("--maxmemory-clients", "4mb", "--appendonly", "no")
    channel = connect(stack, node)

    def write_and_read(_):
        rpc.call(channel, "CacheService/Set", key=b"k", value=VALUE)
        return rpc.call(channel, "CacheService/Get", key=b"k").value == VALUE

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(8)))
    assert node.info()["evicted_clients"] == 0


@pytest.mark.parametrize("size", [3_000, 300_000])
def test_requests_that_have_been_served_no_longer_count(new_node, stack, size):
    node = new_node().start("--machine-memory", "80mb", "--appendonly", "no")
    call = connect(stack, node).unary_unary(SET)
    request = rpc.request("CacheService/Set", key=b"k", value=bytes(size))
    for _ in range(12 * MIB // size // 10):
        for answer in [call.future(request, PATIENCE_S) for _ in range(10)]:
            answer.result()
    assert node.info()["evicted_clients"] == 0


@pytest.mark.release_only
@pytest.mark.parametrize("path", [HEALTH, SET, "/lapse.v1.AdminService/Status"])
def test_a_huge_request_ends_its_own_connection_and_no_other(small, new_node, stack, path):
    replica = new_node().follow(small)
    before = small.peak_resident_bytes()
    with pytest.raises(grpc.RpcError):
        connect(stack, small).unary_unary(path)(bytes(200 * MIB), PATIENCE_S)
    assert small.peak_resident_bytes() < before + 64 * MIB

    small.run("SET", "k", "v")
    replica.catch_up(small)
    info = small.info()
    assert (info["evicted_clients"], info["sync_full"] + info["sync_partial_ok"]) == (1, 1)


@pytest.mark.parametrize("path", [HEALTH, SET])
@pytest.mark.parametrize("algorithm", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_request_is_refused_without_being_inflated(small, stack, path, algorithm):
    before = small.peak_resident_bytes()
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        connect(stack, small).unary_unary(path)(bytes(64 * MIB), PATIENCE_S, compression=algorithm)
    assert small.peak_resident_bytes() < before + 32 * MIB


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/lapse.v1.CacheService/Batch", b"\x0a\x00"),
        (SET, b"\x7a\x00"),
        (HEALTH, b"\x7a\x00"),
        ("/lapse.v1.WatchService/Watch", b"\x7a\x00"),
    ],
    ids=["empty operations", "unknown fields", "health", "watch"],
)
def test_a_request_that_would_swell_as_it_is_parsed_is_refused(small, stack, path, field):
    before = small.peak_resident_bytes()
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        connect(stack, small).unary_unary(path)(field * 4_000_000, PATIENCE_S)
    assert small.peak_resident_bytes() < before + 32 * MIB
