import pytest

from harness.cli import Cli


@pytest.fixture
def node(new_node):
    """Not yet started."""
    return new_node()


@pytest.fixture
def primary(node):
    return node.start()


@pytest.fixture
def lapse(stack, tmp_path, node):
    """It calls `node` unless it is told otherwise."""
    return Cli(stack, tmp_path, node.url)
