import itertools
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from harness.certificates import Authority
from harness.cli import Cli
from harness.container import ContainedNode
from harness.images import docker_obstacle
from harness.node import Node
from harness.paths import ROOT

# Tests import the Python SDK from the checkout, which lacks its compiled protocol.
subprocess.run([sys.executable, ROOT / "client/python/hatch_build.py"], check=True)
# A shell starts a background job with Ctrl-C ignored, which the programs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_node(stack, tmp_path):
    """Makes nodes that are not yet started, and stops them after the test."""
    numbers = itertools.count(1)
    return lambda: Node(stack, tmp_path / f"node-{next(numbers)}")


@pytest.fixture
def new_contained_node(stack, tmp_path):
    """As `new_node`, with the limits of `ContainedNode`. Mark the test `release_only`."""
    if obstacle := docker_obstacle():
        pytest.skip(obstacle)
    numbers = itertools.count(1)
    return lambda **limits: ContainedNode(stack, tmp_path / f"contained-{next(numbers)}", **limits)


@pytest.fixture
def node(new_node):
    """The primary, not yet started."""
    return new_node()


@pytest.fixture
def primary(node):
    return node.start()


@pytest.fixture
def lapse(stack, tmp_path, node):
    """The command. It calls `node` unless it is told otherwise."""
    return Cli(stack, tmp_path, node.url)


@pytest.fixture
def replica(new_node, primary):
    return new_node().follow(primary)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
