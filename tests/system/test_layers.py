"""Each folder is one layer of those that docs/architecture.md maps, and includes point one way."""

import collections
import json
import re
from pathlib import Path

import pytest

from harness.paths import BUILD, ROOT

pytestmark = pytest.mark.release_only

PRODUCT = ["common", "storage", "replication", "node", "client"]
MOST_FILES = 32
SDK = "client/cpp/include/lapse"

# A folder may include those that it builds on, and all that they may. A row can only name the rows
# above it, so there is no circle.
BUILDS_ON = {
    "proto": [],
    "common": [],
    "storage/table": ["common"],
    "storage/values": ["storage/table"],
    "storage/waiting": ["storage/table"],
    "storage/keyspace": ["storage/values", "storage/waiting"],
    "storage/expiry": ["storage/keyspace"],
    "storage/eviction": ["storage/keyspace"],
    "replication/format": ["storage/keyspace", "proto"],
    "replication/log": ["replication/format"],
    "replication/in_sync": ["replication/log"],
    "replication/snapshot": ["replication/log", "storage/eviction"],
    "replication/journal": ["replication/in_sync", "replication/snapshot"],
    "replication/stream": ["replication/journal"],
    "replication/tools": ["replication/snapshot"],
    "node/auth": ["common"],
    "node/config": ["node/auth", "replication/log", "storage/expiry"],
    "node/net": ["node/config"],
    "node/core": ["node/config", "replication/stream", "storage/eviction"],
    "node/exec": ["node/core"],
    "node/pubsub": ["node/exec"],
    "node/scripts": ["node/exec"],
    "node/failover": ["node/core"],
    "node/sentinel": ["node/failover", "node/pubsub"],
    "node/assembly": ["node/scripts", "node/sentinel"],
    "node/metrics": ["node/assembly"],
    "node/commands/data": ["node/exec"],
    "node/commands/streams": ["node/commands/data"],
    "node/commands/connection": ["node/assembly"],
    "node/commands/admin": ["node/commands/connection", "node/metrics"],
    "node/commands": ["node/commands/admin", "node/commands/streams"],
    "node/resp": ["node/commands", "node/net"],
    "node/grpc/operations": ["node/exec"],
    "node/upstream": ["node/assembly", "node/net"],
    "node/grpc": ["node/commands", "node/grpc/operations", "node/upstream"],
    "node/http": ["node/metrics", "node/upstream"],
    "node": ["node/grpc", "node/http", "node/resp", "replication/tools"],
    SDK: [],
    "client/cpp/rpc": [SDK, "common", "proto"],
    "client/cpp": ["client/cpp/rpc"],
    "client/lab/os": ["common"],
    "client/lab": [SDK, "client/lab/os"],
    "client/cli/cluster": ["client/lab"],
    "client/cli/redis": ["client/lab"],
    "client/cli/terminal": ["client/cli/cluster"],
    "client/cli/options": ["client/cli/cluster", "client/cli/redis"],
    "client/cli/commands": ["client/cli/options", "client/cli/terminal"],
    "client/cli/shell": ["client/cli/options", "client/cli/terminal"],
    "client/cli/import": ["client/cli/options", "client/cli/terminal"],
    # It makes its own batches, so it alone reaches below the SDK's public headers.
    "client/cli/bench": ["client/cli/options", "client/cli/terminal", "client/cpp/rpc"],
    "client/cli/grammar": [
        f"client/cli/{name}" for name in ("bench", "commands", "import", "shell")
    ],
    "client/cli": ["client/cli/grammar"],
}
# The headers of libraries that each must do without.
GRPC = r"grpc(pp|\+\+)?/.*|.*\.grpc\.pb\.h"
PROTOBUF = r"google/protobuf/.*"
DOES_WITHOUT = {
    "common": f"{GRPC}|{PROTOBUF}",
    "storage": f"{GRPC}|{PROTOBUF}|sys/socket.h|fstream|filesystem",
    "replication": f"{GRPC}|sys/socket.h|thread|future",
    SDK: f"{GRPC}|{PROTOBUF}",
}


def may_include():
    allowed = {}
    for folder, bases in BUILDS_ON.items():
        allowed[folder] = {folder}.union(*(allowed[base] for base in bases))
    return allowed


def folder_of(path):
    return str(Path(path).parent)


def owner_of(header):
    """None for a library's."""
    if header.endswith(".pb.h") and not header.startswith("google/"):
        return "proto"
    if header.startswith("lapse/"):
        return SDK
    return folder_of(header) if header.split("/")[0] in (*PRODUCT, "tests") else None


def forbidden_includes(path, text):
    allowed = {None, *may_include()[folder_of(path)]}
    unwanted = [pattern for part, pattern in DOES_WITHOUT.items() if path.startswith(f"{part}/")]

    def is_forbidden(header):
        is_unwanted = ".." in header or any(re.fullmatch(each, header) for each in unwanted)
        return is_unwanted or owner_of(header) not in allowed

    return list(filter(is_forbidden, re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.M)))


def files_under(*folders, suffixes=(".cc", ".h")):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return [str(path.relative_to(ROOT)) for path in paths if path.suffix in suffixes]


def test_each_folder_has_a_row():
    assert {"proto", *map(folder_of, files_under(*PRODUCT))} == set(BUILDS_ON)


@pytest.mark.parametrize("layer", PRODUCT)
def test_a_layer_includes_only_what_lies_below_it(layer):
    sources = {path: (ROOT / path).read_text() for path in files_under(layer)}
    assert sources
    found = {(path, each) for path in sources for each in forbidden_includes(path, sources[path])}
    assert found == set()


def test_each_folder_is_compiled_apart_from_the_others():
    units = [Path(row["file"]) for row in json.loads((BUILD / "compile_commands.json").read_text())]
    pattern = rf'#include "{re.escape(str(ROOT))}/((?:{"|".join(PRODUCT)})/.+)"'
    folders = [set(map(folder_of, re.findall(pattern, unit.read_text()))) for unit in units]
    assert [each for each in folders if len(each) > 1] == []
    assert set().union(*folders) == set(map(folder_of, files_under(*PRODUCT, suffixes=[".cc"])))


def test_a_folder_of_code_fits_on_a_screen():
    files = files_under(*PRODUCT, "tests", suffixes=(".cc", ".h", ".py"))
    counts = collections.Counter(map(folder_of, files))
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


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
        ("replication/log/log.cc", "replication/journal/journal.h"),
        ("node/exec/gate.cc", "node/scripts/engine.h"),
        ("node/commands/data/string_commands.cc", "node/assembly/node.h"),
        ("node/assembly/node.cc", "lapse/client.h"),
        ("node/assembly/node.cc", "tests/support/manual_clock.h"),
        ("client/cpp/include/lapse/client.h", "client/cpp/router.h"),
        ("client/cli/commands/top.cc", "client/cpp/rpc/connection.h"),
        ("client/cli/commands/top.cc", "node/assembly/node.h"),
    ],
)
def test_an_include_that_points_the_wrong_way_is_found(path, header):
    text = f'#include <vector>\n#include "{header}"\n#include <{header}>\n'
    assert forbidden_includes(path, text) == [header, header]
