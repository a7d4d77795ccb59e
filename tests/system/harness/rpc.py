"""Calls any RPC by name, with messages made from the files in proto/."""

import base64
import functools
import subprocess
from collections.abc import Sequence
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness.paths import ROOT
from harness.waiting import PATIENCE_S


@functools.cache
def _files() -> Any:
    files = [str(path) for path in (ROOT / "proto/lapse").rglob("*.proto")]
    command = ["protoc", f"-I{ROOT / 'proto'}", "--include_imports", "-o/dev/stdout", *files]
    compiled = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return descriptor_pb2.FileDescriptorSet.FromString(compiled).file


@functools.cache
def _pool() -> Any:
    """One of its own, so that it cannot clash with the SDK's generated code."""
    pool = descriptor_pool.DescriptorPool()
    for file in _files():
        pool.Add(file)
    return pool


def all_paths() -> set[str]:
    """That of each RPC in proto/, such as /lapse.v1.AdminService/Status."""
    return {
        f"/{file.package}.{service.name}/{method.name}"
        for file in _files()
        for service in file.service
        for method in service.method
    }


def open_channel(address: str, credentials: Any = None) -> Any:
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    if credentials is None:
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(address, credentials, options)


def _method(name: str) -> Any:
    return _pool().FindMethodByName("lapse.v1." + name.replace("/", "."))


def request(name: str, **fields: Any) -> bytes:
    """The bytes of a request for an RPC such as AdminService/Status."""
    message = message_factory.GetMessageClass(_method(name).input_type)(**fields)
    return bytes(message.SerializeToString())


def call(channel: Any, name: str, metadata: Sequence[tuple[str, str]] = (), **fields: Any) -> Any:
    """Makes a call such as AdminService/Status. A streaming one gives an iterator to cancel."""
    method = _method(name)
    parse = message_factory.GetMessageClass(method.output_type).FromString
    kind = channel.unary_stream if method.server_streaming else channel.unary_unary
    stub = kind("/lapse.v1." + name, response_deserializer=parse)
    return stub(request(name, **fields), PATIENCE_S, metadata)


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName("lapse.v1." + name))


def encode(message: str, **fields: Any) -> bytes:
    return bytes(message_class(message)(**fields).SerializeToString())


def basic(password: str, user: str = "default") -> list[tuple[str, str]]:
    """The metadata that logs a call in."""
    return [("authorization", "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode())]
