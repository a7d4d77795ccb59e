"""The benchmark must give no figure to a broken server, and no pass to a slow one."""

import math
import os
import socket
import unittest
from dataclasses import replace

from bench.loads import floor, load, uniform
from bench.results import contention
from bench.results.figures import AtLeast, AtMost, Figure, Lead, Verdict
from bench.scenarios.core import all_due, memory
from bench.scenarios.speed import common_cases, get, set_ex, threads
from bench.servers import contenders
from bench.servers.connection import Connection
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import blaming, start

CORE = max(os.sched_getaffinity(0))


def judge(target, **samples):
    named = {name.replace("_", "-"): values for name, values in samples.items()}
    return Figure("", "", target, samples=named).verdict()


def redis_with(*flags):
    peer = next(peer for peer in contenders.installed_peers() if peer.protocol is RESP)
    return replace(peer, command=lambda port: [*peer.command(port), *flags])


def run(scenario, contender):
    return scenario.run(Plan([contender], CORE, CORE, quick=True, rounds=1))


class VerdictTest(unittest.TestCase):
    def test_a_limit_is_judged_by_the_median(self):
        self.assertEqual(judge(AtMost(5), lapse=[4, 5, 9]), Verdict.MET)
        self.assertEqual(judge(AtMost(5), lapse=[1, 6, 6]), Verdict.MISSED)
        self.assertEqual(judge(AtMost(5), lapse=[math.inf]), Verdict.MISSED)
        self.assertEqual(judge(AtLeast(1.8), lapse=[1, 1.8, 2]), Verdict.MET)
        self.assertEqual(judge(AtLeast(1.8), lapse=[1.7, 1.7, 9]), Verdict.MISSED)

    def test_a_lead_is_over_the_best_of_all_peers(self):
        newest = {"valkey_9": [2], "redis_8": [3]}
        self.assertEqual(judge(Lead(1.5), lapse=[1], **newest), Verdict.MET)
        self.assertEqual(judge(Lead(1.5), lapse=[1], memcached=[1.4], **newest), Verdict.MISSED)

    def test_lapse_with_its_log_is_no_peer(self):
        verdict = judge(Lead(1.5), lapse=[1], lapse_log=[1], valkey_9=[2], redis_8=[2])
        self.assertEqual(verdict, Verdict.MET)

    def test_the_floor_is_no_peer(self):
        verdict = judge(Lead(1.5), lapse=[1], floor=[0.5], valkey_9=[2], redis_8=[2])
        self.assertEqual(verdict, Verdict.MET)

    def test_a_lead_is_not_judged_without_the_newest_peers(self):
        self.assertEqual(judge(Lead(1.5), lapse=[1], redis_7=[9]), Verdict.NOT_JUDGED)


class ContentionTest(unittest.TestCase):
    def speedup(self, held_ns, cores, copies=1):
        return contention.speedup(contention.Lock("", held_ns, copies), 100, cores)

    def test_a_lock_that_is_never_held_limits_nothing(self):
        self.assertAlmostEqual(self.speedup(0, cores=64), 64)

    def test_many_threads_keep_a_lock_busy(self):
        self.assertAlmostEqual(self.speedup(10, cores=1), 1)
        self.assertAlmostEqual(self.speedup(10, cores=64), 10)

    def test_threads_meet_on_copies_of_a_lock_by_chance(self):
        # Two threads that always hold one of two: together on the first, on the second, or apart.
        self.assertAlmostEqual(self.speedup(100, cores=2, copies=2), (1 + 1 + 2) / 3)

    def test_the_estimate_names_the_lock_that_limits_most(self):
        result = {
            "one_thread_ns": 100,
            "held_ns": {"the stripes": 60, "the queue": 20},
            "most_copies": {"the stripes": 64, "the queue": 1},
        }
        figure = threads.estimate("Writes", [result], cores=64)
        self.assertIn("the queue", figure.title)
        self.assertAlmostEqual(figure.median("lapse"), 5)


class ReplyTest(unittest.TestCase):
    def read_two_keys(self, answer):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            theirs.sendall(answer)
            theirs.shutdown(socket.SHUT_WR)
            load.drive([Connection(ours)], load.reads(RESP, [0, 1]))

    def test_only_the_right_values_pass(self):
        first, second = (read.reply for read in load.reads(RESP, [0, 1]))
        stale = next(load.reads(RESP, [1], version=1)).reply
        self.read_two_keys(first + second)
        for wrong in (first, stale, b"$-1\r\n", b"-ERR no\r\n", second[:-1], b""):
            with self.subTest(wrong), self.assertRaises(BenchError), blaming("it"):
                self.read_two_keys(first + wrong)


class FloorTest(unittest.TestCase):
    def test_it_answers_each_request_of_a_pipeline_once(self):
        plan = Plan([], CORE, CORE, quick=True, rounds=1, with_floor=True)
        with floor.answering(plan, RESP.OK) as (server,):
            load.drive([server.control], load.pipelined(load.writes(RESP, range(1000), 60), 500))
            server.meter.settle()
            self.assertFalse(server.control.is_readable())


class BrokenServerTest(unittest.TestCase):
    def test_one_that_drops_keys_gets_no_figure(self):
        forgetful = redis_with("--maxmemory", "1600kb", "--maxmemory-policy", "allkeys-random")
        for scenario in (get, set_ex, memory, all_due, common_cases):
            with self.subTest(scenario), self.assertRaisesRegex(BenchError, "keys|answered"):
                run(scenario, forgetful)

    def test_one_that_refuses_writes_gets_no_figure(self):
        with self.assertRaisesRegex(BenchError, "OOM"):
            run(set_ex, redis_with("--maxmemory", "1"))

    def test_one_that_drops_deadlines_is_caught(self):
        with start(redis_with(), CORE) as server:
            load.fill(server, load.writes(RESP, range(10), ttl_s=None))
            with self.assertRaisesRegex(BenchError, "TTL"):
                load.expect_expiring(server, 10)

    def test_one_that_lacks_keys_under_redis_benchmark_is_caught(self):
        with start(redis_with(), CORE) as server:
            load.filler(50, ttl_s=None)(server)
            with self.assertRaisesRegex(BenchError, "hits"):
                uniform.measure_gets(server, uniform.Shape(keys=100, calls=1600))

    def test_one_that_refuses_redis_benchmark_is_caught(self):
        with start(redis_with(), CORE) as server:
            load.filler(100, ttl_s=None)(server)
            RESP.configure(server.control, "maxmemory", 1)
            with self.assertRaisesRegex(BenchError, "OOM"):
                uniform.measure_sets(server, uniform.Shape(keys=100, calls=1600), version=1)

    def test_one_that_keeps_its_old_values_is_caught(self):
        with start(redis_with(), CORE) as server:
            load.filler(100, load.LONG_TTL_S)(server)
            with self.assertRaisesRegex(BenchError, "new value"):
                uniform.expect_overwritten(server, uniform.Shape(100, 1600), load.value(0, 1))

    def test_one_that_cannot_start_is_quoted(self):
        with self.assertRaises(BenchError) as caught:
            run(get, redis_with("--no-such-option", "1"))
        self.assertIn("no-such-option", caught.exception.__notes__[0])
