import itertools

import pytest

from harness.cli import Cli
from importing.sources import Source


@pytest.fixture
def new_source(stack, tmp_path):
    numbers = itertools.count(1)
    return lambda: Source(stack, tmp_path / f"source-{next(numbers)}")


@pytest.fixture
def source(new_source):
    return new_source().start()


@pytest.fixture
def node(new_node):
    """The target, not yet started."""
    return new_node()


@pytest.fixture
def primary(node):
    return node.start()


@pytest.fixture
def lapse(stack, tmp_path, node):
    cli = Cli(stack, tmp_path, node.url)
    cli.env.pop("REDISCLI_AUTH", None)
    return cli
