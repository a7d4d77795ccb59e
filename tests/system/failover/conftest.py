from contextlib import ExitStack

import pytest

from harness.cluster import Cluster
from harness.etcd import Etcd, start_members


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    with ExitStack() as stack:
        yield Etcd(stack, tmp_path_factory.mktemp("etcd")).start()


@pytest.fixture
def cluster(etcd, stack, tmp_path):
    """It has no nodes yet."""
    return Cluster(stack, tmp_path, etcd)


@pytest.fixture
def lone_cluster(stack, tmp_path):
    """The same, with an etcd of its own."""
    return Cluster(stack, tmp_path, Etcd(stack, tmp_path / "etcd").start())


@pytest.fixture
def full_cluster(stack, tmp_path):
    """The same, with an etcd of three members."""
    return Cluster(stack, tmp_path, *start_members(stack, tmp_path))
