"""Builds the examples of the C++ SDK's page, and runs them against sound and unsound clusters."""

import re
import shlex
import subprocess

import pytest

from harness.certificates import Authority
from harness.paths import BUILD, ROOT
from harness.waiting import PATIENCE_S

# They compile, which a loaded machine makes slow. On one worker that is done only once.
pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("cpp_sdk")]

GUARDED = ("--requirepass", "hunter2", "--masterauth", "hunter2")
PAGE = (ROOT / "docs/cpp-sdk.md").read_text()
# The first example is a whole program, and the others go into this one.
FIRST_EXAMPLE, *OTHER_EXAMPLES = re.findall(r"^```cpp\n(.*?)^```", PAGE, re.M | re.S)
TOUR = """#include <iostream>

#include "lapse/client.h"
#include "lapse/collections.h"
#include "lapse/scan.h"

namespace sdk = lapse::sdk;

int main(int /*argc*/, char** argv) {
  const sdk::Client client = sdk::Client::Connect(argv[1]).value();
EXAMPLES}
"""


def build(text, directory):
    """Makes a program with the flags and libraries that this build gives sdk_writer."""
    source, compiled, program = (directory / name for name in ("main.cc", "main.o", "main"))
    source.write_text(text)
    steps = subprocess.check_output(["ninja", "-t", "commands", "sdk_writer"], cwd=BUILD, text=True)
    compiler, linker = (shlex.split(step) for step in steps.splitlines() if "sdk_writer" in step)
    compiler = [*compiler[: compiler.index("-MD")], "-c", source, "-o", compiled]
    # CMake writes ": && FLAGS OBJECT -o PROGRAM LIBRARIES && :".
    output = linker.index("-o")
    linker = [*linker[2 : output - 1], compiled, "-o", program, *linker[output + 2 : -2]]
    subprocess.run(compiler, cwd=BUILD, check=True)
    subprocess.run(linker, cwd=BUILD, check=True)
    return program


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build(FIRST_EXAMPLE, tmp_path_factory.mktemp("example"))


def run(program, url):
    command = [program, url]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)


def expect_error(example, url, words):
    """Some take the whole timeout, and a loaded machine needs a longer one to learn the cause."""
    for timeout_s in (0.25, 2, 20):
        outcome = run(example, f"{url}{'&' if '?' in url else '?'}timeout={timeout_s}")
        assert outcome.returncode == 1, outcome
        if words in outcome.stderr:
            break
    assert words in outcome.stderr
    return outcome.stderr


def test_the_examples_print_what_the_page_says(replica, tmp_path):
    tour = build(TOUR.replace("EXAMPLES", "".join(OTHER_EXAMPLES)), tmp_path)
    outcome = run(tour, replica.url)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert outcome.stdout.splitlines() == re.findall(r"// Prints (.*)", PAGE)


@pytest.mark.parametrize("mutual", [False, True])
def test_a_guarded_cluster_is_reached_through_its_replica(example, new_node, authority, mutual):
    flags = (*GUARDED, *authority.node_flags(mutual=mutual))
    primary = new_node().start(*flags)
    replica = new_node().follow(primary, *flags)
    url = f"lapses://:hunter2@{replica.address}?{authority.url_query(mutual=mutual)}"
    assert run(example, url).stdout == "hello\n"
    assert primary.run("GET", "greeting") == b"hello"


def test_a_missing_or_wrong_password_is_named_and_not_shown(example, new_node):
    node = new_node().start(*GUARDED)
    expect_error(example, node.url, "UNAUTHENTICATED: NOAUTH")
    wrong = expect_error(example, f"lapse://:hunter3@{node.address}", "UNAUTHENTICATED: WRONGPASS")
    assert "hunter" not in wrong


def test_a_certificate_from_another_authority_is_named(example, new_node, authority, tmp_path):
    node = new_node().start(*authority.node_flags())
    stranger = Authority(tmp_path / "stranger")
    expect_error(example, f"lapses://{node.address}?{stranger.url_query()}", "not signed by the CA")


def test_a_certificate_for_another_host_is_named(example, new_node, tmp_path):
    elsewhere = Authority(tmp_path / "elsewhere", names="DNS:elsewhere.test")
    node = new_node().start(*elsewhere.node_flags())
    expect_error(example, f"lapses://{node.address}?{elsewhere.url_query()}", "not for this host")


def test_a_mismatch_about_tls_is_named(example, new_node, primary, authority, tmp_path):
    node = new_node().start(*authority.node_flags(mutual=True))
    query = authority.url_query()
    stranger = Authority(tmp_path / "stranger")
    expect_error(example, node.url, "lapses://")
    expect_error(example, f"lapses://{primary.address}?{query}", "no TLS")
    expect_error(example, f"lapses://{node.address}?{query}", "client certificate")
    untrusted = f"{query}&tls_cert={stranger.cert}&tls_key={stranger.key}"
    expect_error(example, f"lapses://{node.address}?{untrusted}", "client certificate")
    mismatched = f"{query}&tls_cert={authority.cert}&tls_key={stranger.key}"
    expect_error(example, f"lapses://{node.address}?{mismatched}", "not the certificate's")
    expect_error(example, f"lapses://{node.address}?tls_ca={tmp_path}/absent.crt", "absent.crt")


def test_a_node_that_is_dead_frozen_or_on_another_port_is_named(example, new_node, primary):
    expect_error(example, new_node().url, "Connection refused")
    expect_error(example, f"lapse://127.0.0.1:{primary.port}", "grpc-port")
    primary.freeze()
    expect_error(example, primary.url, primary.address)
