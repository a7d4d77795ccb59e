"""Includes point one way between the layers that docs/architecture.md describes."""

import re

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.release_only

# The parts of the project that each may include, besides itself.
MAY_INCLUDE = {
    "common": set(),
    "storage": {"common"},
    "replication": {"common", "storage", "proto"},
    "node": {"common", "storage", "replication", "proto"},
    "client/cpp/include": set(),
    "client/cpp": {"common", "proto", "client/cpp/include"},
    "client/lab": {"common", "client/cpp/include"},
    "client/cli": {"common", "client/cpp/include", "client/lab", "client/cli/bench"},
    # It makes its own batches, so it alone reaches below the SDK's public headers.
    "client/cli/bench": {
        "common",
        "proto",
        "client/cpp",
        "client/cpp/include",
        "client/lab",
        "client/cli",
    },
}
# The headers of libraries that each must do without.
GRPC = r"grpc(pp|\+\+)?/.*|.*\.grpc\.pb\.h"
PROTOBUF = r"google/protobuf/.*"
DOES_WITHOUT = {
    "common": f"{GRPC}|{PROTOBUF}",
    "storage": f"{GRPC}|{PROTOBUF}|sys/socket.h|fstream|filesystem",
    "replication": f"{GRPC}|sys/socket.h|thread|future",
    "client/cpp/include": f"{GRPC}|{PROTOBUF}",
}


def part_of(path):
    parts = [part for part in (*MAY_INCLUDE, "tests") if path.startswith(f"{part}/")]
    return max(parts, key=len, default=None)


def owner_of(header):
    """None for a library's."""
    if header.endswith(".pb.h") and not header.startswith("google/"):
        return "proto"
    return part_of(f"client/cpp/include/{header}" if header.startswith("lapse/") else header)


def forbidden_includes(path, text):
    part = part_of(path)

    def is_forbidden(header):
        unwanted = ".." in header or re.fullmatch(DOES_WITHOUT.get(part, ""), header)
        return unwanted or owner_of(header) not in {None, part, *MAY_INCLUDE[part]}

    return list(filter(is_forbidden, re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.M)))


@pytest.mark.parametrize("layer", ["common", "storage", "replication", "node", "client"])
def test_a_layer_includes_only_what_lies_below_it(layer):
    files = [path for path in (ROOT / layer).rglob("*") if path.suffix in (".cc", ".h")]
    sources = {str(path.relative_to(ROOT)): path.read_text() for path in files}
    assert sources
    assert [path for path in sources if part_of(path) is None] == []
    found = {(path, each) for path in sources for each in forbidden_includes(path, sources[path])}
    assert found == set()


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("common/text.cc", "storage/keyspace/store.h"),
        ("storage/values/views.h", "replication/log/log.h"),
        ("storage/keyspace/store.cc", "../node/assembly/node.h"),
        ("storage/keyspace/store.cc", "lapse/v1/log.pb.h"),
        ("replication/stream/sender.cc", "grpcpp/grpcpp.h"),
        ("replication/stream/sender.cc", "lapse/v1/replication.grpc.pb.h"),
        ("replication/stream/sender.cc", "thread"),
        ("node/assembly/node.cc", "lapse/client.h"),
        ("node/assembly/node.cc", "tests/support/manual_clock.h"),
        ("client/cpp/include/lapse/client.h", "client/cpp/router.h"),
        ("client/cli/top.cc", "node/assembly/node.h"),
    ],
)
def test_an_include_that_points_the_wrong_way_is_found(path, header):
    text = f'#include <vector>\n#include "{header}"\n#include <{header}>\n'
    assert forbidden_includes(path, text) == [header, header]
