"""Prints docs/api.md from the comments in proto/."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence, Set
from itertools import groupby
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    MethodDescriptorProto,
    ServiceDescriptorProto,
)

PROTO_DIR = Path(__file__).resolve().parents[2] / "proto"
# No application needs these, so the page leaves them out.
INTERNAL_FILES = {"election.proto", "log.proto", "replication.proto"}
PACKAGE_PREFIX = ".lapse.v1."
WELL_KNOWN_PREFIX = ".google.protobuf."

INTRODUCTION = """\
<!-- Made by: build/venv/bin/python tests/reference/api_reference.py -->
# API reference

The calls and messages of the package `lapse.v1`, from the comments in
[proto/lapse/v1](../proto/lapse/v1). [gRPC](grpc.md) shows how to call them. `Duration` and
`Timestamp` are Protobuf's own. A field that is left out counts as zero, false or empty, unless its
row says otherwise."""

# By field number, the lists of each kind of descriptor that a source location's path goes through.
CHILDREN = {
    "FileDescriptorProto": {4: "message_type", 5: "enum_type", 6: "service"},
    "DescriptorProto": {2: "field", 8: "oneof_decl"},
    "EnumDescriptorProto": {2: "value"},
    "ServiceDescriptorProto": {2: "method"},
}


class Api:
    """The declarations under `proto_dir`, but for those in the files named by `without`."""

    def __init__(self, proto_dir: Path = PROTO_DIR, without: Set[str] = INTERNAL_FILES) -> None:
        files = _parse(proto_dir, without)
        # Keyed as in "GetRequest" and "GetRequest.key".
        self.comments = {name: text for file in files for name, text in _comments_in(file)}
        self.services = [service for file in files for service in file.service]
        self.messages = {message.name: message for file in files for message in file.message_type}
        self.enums = {enum.name: enum for file in files for enum in file.enum_type}
        self.rpc_messages = {
            name.removeprefix(PACKAGE_PREFIX)
            for service in self.services
            for method in service.method
            for name in (method.input_type, method.output_type)
        }

    def uncommented(self) -> list[str]:
        """The names that need a comment and have none."""
        return [name for name in self._names_needing_comments() if not self.comments.get(name)]

    def _names_needing_comments(self) -> Iterator[str]:
        for service in self.services:
            yield service.name
            yield from (f"{service.name}.{method.name}" for method in service.method)
        for name, message in self.messages.items():
            # An RPC's comment speaks for its request and its response.
            if name not in self.rpc_messages:
                yield name
            yield from (f"{name}.{field.name}" for field in message.field)
        for name, enum in self.enums.items():
            yield name
            yield from (f"{name}.{value.name}" for value in enum.value if value.number != 0)


def _parse(proto_dir: Path, without: Set[str]) -> list[FileDescriptorProto]:
    paths = [path for path in proto_dir.glob("lapse/v1/*.proto") if path.name not in without]
    # Most readers come for the cache.
    paths.sort(key=lambda path: (path.name != "cache.proto", path.name))
    with tempfile.NamedTemporaryFile() as output:
        flags = [f"-I{proto_dir}", "--include_source_info", f"--descriptor_set_out={output.name}"]
        subprocess.run(["protoc", *flags, *paths], check=True)
        return list(FileDescriptorSet.FromString(output.read()).file)


def _comments_in(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    for location in file.source_code_info.location:
        text = location.leading_comments or location.trailing_comments
        if text.strip() and (name := _name_at(file, location.path)):
            yield name, "\n".join(line.removeprefix(" ") for line in text.splitlines())


def _name_at(file: FileDescriptorProto, path: Sequence[int]) -> str | None:
    declaration, names = file, []
    for number, index in zip(path[::2], path[1::2], strict=False):
        children = CHILDREN.get(declaration.DESCRIPTOR.name, {}).get(number)
        if children is None:
            return None
        declaration = getattr(declaration, children)[index]
        names.append(declaration.name)
    return ".".join(names)


def render(api: Api) -> str:
    blocks = [INTRODUCTION, _table(["Service", "Calls"], list(map(_index_row, api.services)))]
    for service in api.services:
        blocks += [f"## {service.name}", *_prose(api, service.name)]
        for method in service.method:
            blocks += _method_blocks(api, service, method)
    blocks.append("## Types")
    for name in sorted((api.messages.keys() - api.rpc_messages) | api.enums.keys()):
        if name in api.enums:
            table = _enum_table(api, api.enums[name])
        else:
            table = _field_table(api, api.messages[name])
        blocks += [f"### {name}", *_prose(api, name), table]
    return "\n\n".join(blocks) + "\n"


def _index_row(service: ServiceDescriptorProto) -> list[str]:
    return [_link(service.name), ", ".join(_link(method.name) for method in service.method)]


def _method_blocks(
    api: Api, service: ServiceDescriptorProto, method: MethodDescriptorProto
) -> Iterator[str]:
    yield f"### {method.name}"
    yield from _prose(api, f"{service.name}.{method.name}")
    for type_name, streams in (
        (method.input_type, method.client_streaming),
        (method.output_type, method.server_streaming),
    ):
        name = type_name.removeprefix(PACKAGE_PREFIX)
        yield f"#### {name}"
        if streams:
            yield "Sent as a stream."
        yield from _prose(api, name)
        yield _field_table(api, api.messages[name])


def _field_table(api: Api, message: DescriptorProto) -> str:
    rows = []
    for oneof, fields in groupby(message.field, lambda field: _oneof_of(message, field)):
        if oneof:
            rows.append([f"`{oneof}`", "one of these:", _cell(api, f"{message.name}.{oneof}")])
        for field in fields:
            name = f"↳ `{field.name}`" if oneof else f"`{field.name}`"
            meaning = _cell(api, f"{message.name}.{field.name}")
            rows.append([name, _type_of(message, field), meaning])
    return _table(["Field", "Type", "Meaning"], rows) if rows else "No fields."


def _oneof_of(message: DescriptorProto, field: FieldDescriptorProto) -> str | None:
    # protoc gives each `optional` field a oneof of its own.
    if not field.HasField("oneof_index") or field.proto3_optional:
        return None
    return message.oneof_decl[field.oneof_index].name


def _type_of(message: DescriptorProto, field: FieldDescriptorProto) -> str:
    for nested in message.nested_type:
        if nested.options.map_entry and field.type_name.endswith(f".{nested.name}"):
            key, value = (_type_of(nested, part) for part in nested.field)
            return f"map from {key} to {value}"
    if field.type_name.startswith(PACKAGE_PREFIX):
        name = _link(field.type_name.removeprefix(PACKAGE_PREFIX))
    elif field.type_name:
        name = field.type_name.removeprefix(WELL_KNOWN_PREFIX)
    else:
        name = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.label == FieldDescriptorProto.LABEL_REPEATED:
        return f"repeated {name}"
    return f"optional {name}" if field.proto3_optional else name


def _enum_table(api: Api, enum: EnumDescriptorProto) -> str:
    rows = [
        [f"`{value.name}`", str(value.number), _cell(api, f"{enum.name}.{value.name}")]
        for value in enum.value
    ]
    return _table(["Value", "Number", "Meaning"], rows)


def _prose(api: Api, name: str) -> Iterator[str]:
    """Indented lines were laid out by hand, and keep their layout."""
    lines = api.comments.get(name, "").splitlines()
    for indented, group in groupby(lines, lambda line: line.startswith(" ")):
        text = "\n".join(group)
        yield f"```text\n{text}\n```" if indented else _escape(text.strip())


def _cell(api: Api, name: str) -> str:
    return _escape(" ".join(api.comments.get(name, "").split())).replace("|", r"\|")


def _escape(text: str) -> str:
    """Leaves code spans alone."""
    return re.sub(r"(`[^`]*`)|[*<\[\\]", lambda found: found[1] or "\\" + found[0], text)


def _link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def _table(header: list[str], rows: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])


if __name__ == "__main__":
    print(render(Api()), end="")
