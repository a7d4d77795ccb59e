"""A gRPC server that gives whatever answer to Activity a test chooses."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]

from harness import rpc
from harness.ports import reserve_ports


def start_impostor(stack: ExitStack, **fields: Any) -> str:
    """Returns its address. `fields` are those of its ActivityResponse."""
    answer = rpc.encode("ActivityResponse", **fields)
    methods = {"Activity": grpc.unary_unary_rpc_method_handler(lambda *_: answer)}
    service = grpc.method_handlers_generic_handler("lapse.v1.AdminService", methods)
    server = grpc.server(stack.enter_context(ThreadPoolExecutor(2)), [service])
    address = f"127.0.0.1:{reserve_ports(stack)}"
    server.add_insecure_port(address)
    server.start()
    stack.callback(lambda: server.stop(None).wait())
    return address
