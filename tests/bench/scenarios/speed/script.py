"""Server CPU for a short Lua script, at pipeline 16."""

import hashlib

from bench.loads import load
from bench.results.figures import Figure, Lead
from bench.servers.connection import Exchange
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, blaming

# A rate limiter whose limit is never reached.
LIMITER = b"""
local used = redis.call('INCR', KEYS[1])
if used == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return used <= tonumber(ARGV[2])
"""


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(200_000)
    cpu = Figure("CPU an EVALSHA", "µs", Lead(1), "a rate limiter's script on 200,000 keys")
    sha = hashlib.sha1(LIMITER).hexdigest().encode()
    calls = (
        Exchange(RESP.encode("EVALSHA", sha, 1, load.key(index), load.LONG_TTL_S, 1000), b":1\r\n")
        for index in load.shuffled(count)
    )
    batches = list(load.pipelined(calls))

    def prepare(server: Server) -> None:
        expect("the script's digest", RESP.call(server.control, "SCRIPT", "LOAD", LIMITER), sha)
        load.fill(server, batches)
        server.expect_keys(count)

    with plan.resp_only().standing_servers(prepare) as servers:
        for number, server in plan.turns(servers, rounds=3):
            with blaming(server.name):
                cost = load.measure(server, batches)
                used = RESP.call(server.control, "GET", load.key(0))
                expect("a key's count", used, b"%d" % (number + 2))
            cpu.add(server.name, cost.cpu_us(count))
    return [cpu]
