"""Seeded faults that overlap, with default settings and a three-member etcd.

LAPSE_SEED=N gives another run.
"""

import os

import pytest

from harness.cluster import DEFAULT_LEASE_S
from harness.faults import Faults
from harness.history import History

SEED = int(os.environ.get("LAPSE_SEED", "2"))


@pytest.mark.parametrize("max_loss_ms", [1000, 0])
def test_the_guarantees_hold_and_the_cluster_heals_by_itself(full_cluster, stack, max_loss_ms):
    cluster = full_cluster
    flags = ["--failover-max-loss-ms", 0] if max_loss_ms == 0 else []
    for _ in range(3):
        cluster.add(*flags, lease_s=DEFAULT_LEASE_S, relayed=True)
    history = History(stack, cluster.nodes, max_loss_ms=max_loss_ms, confirming=False)
    faults = Faults(cluster, history, SEED + max_loss_ms)
    for _ in range(Faults.ROUNDS):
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
