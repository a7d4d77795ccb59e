"""The first release sends a status code and a message, and no reason."""

from concurrent.futures import ThreadPoolExecutor

import grpc  # type: ignore[import-untyped, unused-ignore]
import pytest

import lapse
from harness import rpc
from harness.ports import reserve_ports
from harness.waiting import wait_until


@pytest.fixture
def older_url(stack, primary):
    """Leads to the primary through a server that takes the reasons out."""

    def discover(_request, _context):
        return primary.call("AdminService/Discover", with_commands=True).SerializeToString()

    def batch(message, _context):
        request = rpc.message_class("BatchRequest").FromString(message)
        response = primary.call("CacheService/Batch", operations=request.operations)
        for result in response.results:
            if result.HasField("error"):
                result.error.ClearField("reason")
        return response.SerializeToString()

    def pipeline(messages, context):
        return (batch(message, context) for message in messages)

    admin = {"Discover": grpc.unary_unary_rpc_method_handler(discover)}
    cache = {
        "Batch": grpc.unary_unary_rpc_method_handler(batch),
        "Pipeline": grpc.stream_stream_rpc_method_handler(pipeline),
    }
    services = [
        grpc.method_handlers_generic_handler("lapse.v1.AdminService", admin),
        grpc.method_handlers_generic_handler("lapse.v1.CacheService", cache),
    ]
    server = grpc.server(stack.enter_context(ThreadPoolExecutor(8)), services)
    address = f"127.0.0.1:{reserve_ports(stack)}"
    server.add_insecure_port(address)
    server.start()
    stack.callback(lambda: server.stop(None).wait())
    return f"lapse://{address}"


def test_the_status_code_alone_chooses_the_exception(primary, older_url, connect):
    cache = connect(older_url)
    primary.run("RPUSH", "list", "x")
    with pytest.raises(lapse.CommandError, match="WRONGTYPE") as caught:
        cache.get("list")
    assert caught.type is lapse.CommandError
    primary.run("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "noeviction")
    with pytest.raises(lapse.TooLargeError, match="OOM"):
        cache.set("k", "v")


def test_a_refused_write_is_still_retried_and_runs_once(primary, older_url, connect):
    primary.run("CONFIG", "SET", "min-replicas-to-write", 1)
    with ThreadPoolExecutor(1) as pool:
        total = pool.submit(connect(older_url).increment, "n")
        wait_until(lambda: primary.info()["total_error_replies"] > 0)
        primary.run("CONFIG", "SET", "min-replicas-to-write", 0)
        assert total.result() == 1
