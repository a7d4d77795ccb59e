"""How long a new replica takes to get 2M keys."""

from bench import load, replicas
from bench.contenders import LAPSE_WITH_LOG
from bench.figures import Figure, Lead
from bench.plan import Plan
from bench.server import Server
from bench.snapshots import wait_for_compaction

SUITE = "replication"


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(2_000_000)
    method = "from starting the replica until it has a new write; peers keep no files"
    took = Figure(f"Full sync of {count:,} keys", "ms", Lead(3), method, LAPSE_WITH_LOG)
    fill = load.filler(count, load.LONG_TTL_S)

    def step(primary: Server) -> None:
        fill(primary)
        wait_for_compaction(primary)
        took.add(primary.name, replicas.full_sync_ms(plan, primary, count))

    plan.resp_only().on_fresh_servers(3, step)
    return [took]
