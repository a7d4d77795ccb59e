"""LAPSE_SOAK_SECONDS=600 is the long form, and LAPSE_SEED=N gives another run."""

import contextlib
import os
import signal
import time
from random import Random

import pytest
import redis

from harness import images
from harness.cli import Cli
from harness.container import ContainedNode
from harness.disk import disk_obstacle, small_disk
from harness.waiting import wait_until
from soak.load import BULK_DATABASE, MIB, Load

SEED = int(os.environ.get("LAPSE_SEED", "0"))
SECONDS = int(os.environ.get("LAPSE_SOAK_SECONDS", "20"))
CONTAINER_MIB = 256
# What such a container lets the data take.
DATA_MIB = 125

pytestmark = [
    pytest.mark.release_only,
    pytest.mark.timeout(SECONDS + 300),
    pytest.mark.skipif(images.docker_obstacle() is not None, reason="it needs Docker"),
]


class Operator:
    """Compacts and restarts the nodes, each way in turn, and notes their highest memory."""

    def __init__(self, primary, replica):
        self.nodes = primary, replica
        self.peak_bytes = 0
        self.acts = 0
        self._random = Random(SEED)
        self._due = []

    def act(self):
        primary, replica = self.nodes
        if not self._due:
            self._due = [
                lambda: self._compact(primary),
                lambda: self._compact(replica),
                lambda: primary.restart(self._random.choice([signal.SIGTERM, signal.SIGKILL])),
                lambda: replica.restart(self._random.choice([signal.SIGTERM, signal.SIGKILL])),
                self._replace_replica,
            ]
            self._random.shuffle(self._due)
        self.inspect()
        self._due.pop()()
        self.acts += 1

    def inspect(self):
        for node in self.nodes:
            assert node.process.poll() is None, (node.was_oom_killed(), node.output()[-3000:])
            assert "No space left" not in node.output()
            self.peak_bytes = max(self.peak_bytes, node.peak_resident_bytes())

    def _compact(self, node):
        with contextlib.suppress(redis.RedisError):  # One is under way, or a script runs.
            node.run("BGREWRITEAOF")

    def _replace_replica(self):
        replica = self.nodes[1]
        replica.kill()
        for file in replica.dir.glob("*.lapse"):
            file.unlink()
        replica.restart()


@pytest.mark.parametrize("disk_mib", [None, 4 * DATA_MIB], ids=["large disk", "small disk"])
def test_small_containers_bear_every_kind_of_load_at_once(stack, tmp_path, disk_mib):
    if disk_mib and (obstacle := disk_obstacle()):
        pytest.skip(obstacle)
    homes = [tmp_path / "primary", tmp_path / "replica"]
    for home in homes:
        home.mkdir()
        if disk_mib:
            small_disk(stack, home, disk_mib)
    primary, replica = (ContainedNode(stack, home, CONTAINER_MIB) for home in homes)
    replica.follow(primary.start())
    assert round(primary.info()["maxmemory"] / MIB) == DATA_MIB

    load, operator = Load(primary, replica, SEED), Operator(primary, replica)
    end = time.monotonic() + SECONDS
    with load.running():
        while time.monotonic() < end or operator.acts < 5 or not load.seen["full"]:
            time.sleep(min(SECONDS / 8, 10))
            operator.act()
            assert load.faults == []
    operator.inspect()
    assert load.faults == []

    wait_until(lambda: not primary.info()["loading"])
    bulk = primary.redis(db=BULK_DATABASE)
    replica.catch_up(primary)
    assert "equals" in Cli(stack, tmp_path, primary.url).output("--timeout", 60, "verify")
    for node in (primary, replica):
        load.audit(node)
    assert (load.faults, load.count > 0) == ([], True)
    assert bulk.flushdb() and bulk.set("after", bytes(MIB))
    print(f"peak {operator.peak_bytes / MIB:.0f} MiB, {operator.acts} acts, {dict(load.seen)}")
