"""How long a new replica takes to get 2M keys."""

from bench.clusters import replicas
from bench.loads import load
from bench.loads.snapshots import wait_for_compaction
from bench.results.figures import Figure, Lead
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.plan import Plan
from bench.servers.server import Server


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
