"""Runs the examples of the C++ SDK's page, against sound and unsound clusters."""

import re
import subprocess

import pytest

from harness.certificates import Authority
from harness.paths import BUILD, ROOT
from harness.waiting import PATIENCE_S

GUARDED = ("--requirepass", "hunter2", "--masterauth", "hunter2")


def run(program, url):
    command = [BUILD / "bin" / program, url]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)


def error_of(url):
    outcome = run("sdk_example", url + ("&" if "?" in url else "?") + "timeout=2")
    assert outcome.returncode == 1, outcome
    return outcome.stderr


def test_the_examples_print_what_the_page_says(replica):
    page = (ROOT / "docs/cpp-sdk.md").read_text()
    outcome = run("sdk_tour", replica.url)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert outcome.stdout.splitlines() == re.findall(r"// Prints (.*)", page)


@pytest.mark.parametrize("mutual", [False, True])
def test_a_guarded_cluster_is_reached_through_its_replica(new_node, authority, mutual):
    flags = (*GUARDED, *authority.node_flags(mutual=mutual))
    primary = new_node().start(*flags)
    replica = new_node().follow(primary, *flags)
    url = f"lapses://:hunter2@{replica.address}?{authority.url_query(mutual=mutual)}"
    assert run("sdk_example", url).stdout == "hello\n"
    assert primary.run("GET", "greeting") == b"hello"


def test_a_missing_or_wrong_password_is_named_and_not_shown(new_node):
    node = new_node().start(*GUARDED)
    assert "UNAUTHENTICATED: NOAUTH" in error_of(node.url)
    wrong = error_of(f"lapse://:hunter3@{node.address}")
    assert "UNAUTHENTICATED: WRONGPASS" in wrong
    assert "hunter" not in wrong


def test_a_certificate_from_another_authority_is_named(new_node, authority, tmp_path):
    node = new_node().start(*authority.node_flags())
    stranger = Authority(tmp_path / "stranger")
    assert "not signed by the CA" in error_of(f"lapses://{node.address}?{stranger.url_query()}")


def test_a_certificate_for_another_host_is_named(new_node, tmp_path):
    elsewhere = Authority(tmp_path / "elsewhere", names="DNS:elsewhere.test")
    node = new_node().start(*elsewhere.node_flags())
    assert "not for this host" in error_of(f"lapses://{node.address}?{elsewhere.url_query()}")


def test_a_mismatch_about_tls_is_named(new_node, primary, authority, tmp_path):
    node = new_node().start(*authority.node_flags(mutual=True))
    query = authority.url_query()
    stranger = Authority(tmp_path / "stranger")
    assert "lapses://" in error_of(node.url)
    assert "no TLS" in error_of(f"lapses://{primary.address}?{query}")
    assert "client certificate" in error_of(f"lapses://{node.address}?{query}")
    untrusted = f"{query}&tls_cert={stranger.cert}&tls_key={stranger.key}"
    assert "client certificate" in error_of(f"lapses://{node.address}?{untrusted}")
    mismatched = f"{query}&tls_cert={authority.cert}&tls_key={stranger.key}"
    assert "not the certificate's" in error_of(f"lapses://{node.address}?{mismatched}")
    assert "absent.crt" in error_of(f"lapses://{node.address}?tls_ca={tmp_path}/absent.crt")


def test_a_node_that_is_dead_frozen_or_on_another_port_is_named(new_node, primary):
    assert "Connection refused" in error_of(new_node().url)
    assert "grpc-port" in error_of(f"lapse://127.0.0.1:{primary.port}")
    primary.freeze()
    assert primary.address in error_of(primary.url)
