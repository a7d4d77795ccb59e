"""Server CPU over the gRPC stream in batches of 128, beside the peers' RESP at pipeline 16."""

from functools import partial

from bench.loads import generator, load
from bench.results.figures import Figure, Lead
from bench.servers.contenders import is_peer
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.server import Server, blaming

BATCH = 128
TTL = f"{load.LONG_TTL_S}s"


def run(plan: Plan) -> list[Figure]:
    keys, calls = plan.scaled(1_000_000), plan.scaled(2_000_000)
    method = f"1M keys drawn uniformly; Lapse in batches of {BATCH}, peers at pipeline 16"
    gets = Figure("CPU a GET on the gRPC stream", "µs", Lead(1.5), method)
    sets = Figure("CPU a SET EX on the gRPC stream", "µs", Lead(1.5), "the same")

    def cpu_us(server: Server, **options: object) -> float:
        peer = is_peer(server.name)
        url, depth = (generator.url_of(server), load.PIPELINE) if peer else (server.url, BATCH)
        send = partial(generator.run, url, depth=depth, keys=keys, requests=calls, **options)
        return load.cost_of(server, send).cpu_us(calls)

    with plan.resp_only().standing_servers(partial(generator.fill, keys=keys)) as servers:
        # Before any key has a TTL, which is the peers' best case.
        for number, server in plan.turns(servers, rounds=3):
            with blaming(server.name):
                hits_before = server.counts().hits
                gets.add(server.name, cpu_us(server, writes=0, seed=number))
                expect("the number of hits", server.counts().hits - hits_before, calls)
        for server in servers:
            with blaming(server.name):
                generator.write_each(server, keys, ttl=TTL)
        for number, server in plan.turns(servers, rounds=3):
            with blaming(server.name):
                sets_before = server.counts().sets
                sets.add(server.name, cpu_us(server, writes=100, seed=number, ttl=TTL))
                if (ran := server.counts().sets - sets_before) < calls:
                    raise BenchError(f"it ran {ran} SETs of {calls}")
                server.expect_keys(keys)
                load.expect_deadlines(server, load.sample(range(keys)))
    return [gets, sets]
