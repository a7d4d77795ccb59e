"""Seeded faults that overlap, with default settings and a three-member etcd.

LAPSE_SEED=N gives another run.
"""

import os

import pytest

from harness.cluster import Cluster
from harness.etcd import start_members
from harness.faults import Faults
from harness.history import History

SEED = int(os.environ.get("LAPSE_SEED", "1"))
ROUNDS = 3


@pytest.mark.parametrize("max_loss_ms", [1000, 0])
def test_the_guarantees_hold_and_the_cluster_heals_by_itself(stack, tmp_path, max_loss_ms):
    cluster = Cluster(stack, tmp_path, *start_members(stack, tmp_path))
    flags = ["--failover-max-loss-ms", 0] if max_loss_ms == 0 else []
    for _ in range(3):
        cluster.add(*flags, lease_s=3, relayed=True)
    history = History(stack, cluster.nodes, max_loss_ms=max_loss_ms, confirming=False)
    faults = Faults(cluster, history, SEED + max_loss_ms)
    for _ in range(ROUNDS):
        history.await_write()
        faults.inflict(cluster.settle(cluster.nodes))
        faults.end()

    history.await_write()
    history.stop()
    primary = cluster.settle(cluster.nodes)
    assert history.breaches(primary) == []
    assert {read.max_staleness_s for read in history.reads} == {None, 0, 0.1}
    keys = set(primary.run("KEYS", "*"))
    for node in cluster.nodes:
        assert set(node.run("KEYS", "*")) == keys
        for file in node.dir.glob("set-aside-*.lapse"):
            assert file.name in node.whole_output()
