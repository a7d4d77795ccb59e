import itertools
from contextlib import ExitStack

import pytest

from harness.certificates import Authority
from harness.node import Node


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
def primary(new_node):
    return new_node().start()


@pytest.fixture
def replica(new_node, primary):
    return new_node().follow(primary)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
