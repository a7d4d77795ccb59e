"""`lapse --json`"""

import base64
import json

import pytest

from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


def test_each_kind_of_reply_has_its_json_type(lapse, primary):
    assert lapse.json("set", "k", "café") == "OK"
    assert lapse.json("incrby", "n", -(2**63) + 1) == -(2**63) + 1
    assert lapse.json("mget", "k", "missing") == ["café", None]
    assert lapse.json("keys", "none*") == []
    primary.run("HSET", "h", "a", "1", "b", "2")
    assert lapse.json("hgetall", "h") == {"a": "1", "b": "2"}
    assert lapse.json("eval", "return {'x', {err='x'}}", 0) == ["x", {"error": {"message": "x"}}]


def test_any_bytes_come_back_whole_in_a_line_of_printable_ascii(lapse, primary):
    for value in (bytes(range(256)), b"\xc3", b"\xed\xa0\x80", b"\x1b[2J\x7f\0\xc2\x9b\n"):
        primary.run("SET", "k", value)
        line = lapse.output("--json", "get", "k")
        assert line.isascii()
        assert line.removesuffix("\n").isprintable()
        reply = json.loads(line)
        text = isinstance(reply, str)
        assert (reply.encode() if text else base64.b64decode(reply["base64"])) == value


def test_a_map_that_an_object_would_garble_is_a_list_of_pairs(lapse, primary):
    primary.run("HSET", "binary", b"\xff", "1")
    primary.run("HSET", "lookalike", "base64", "AA==")
    assert lapse.json("hgetall", "binary") == [[{"base64": "/w=="}, "1"]]
    assert lapse.json("hgetall", "lookalike") == [["base64", "AA=="]]


def test_a_token_comes_with_its_reply(lapse, primary, replica):
    written = lapse.json("--token", "set", "k", "v")
    assert written["reply"] == "OK"
    bound = ("--after", written["token"], "--max-wait", "50s")
    assert lapse.json("--url", replica.url, *bound, "get", "k") == "v"


@pytest.mark.parametrize(
    ("words", "code", "name", "text"),
    [
        (["get"], 1, "INVALID_ARGUMENT", "wrong number"),
        (["--nope"], 2, "INVALID_ARGUMENT", "no option"),
        (["--raw", "ping"], 2, "INVALID_ARGUMENT", "excludes"),
        (["lab", "hit-ratio", "--csv"], 2, "INVALID_ARGUMENT", "excludes"),
        (["replica", "pause"], 1, "FAILED_PRECONDITION", "is a primary"),
    ],
)
def test_an_error_is_json_on_standard_error(lapse, primary, words, code, name, text):
    outcome = lapse.run("--json", *words)
    assert (outcome.code, outcome.out) == (code, b"")
    error = json.loads(outcome.error)["error"]
    assert error["code"] == name
    assert text in error["message"]


def test_status_tells_of_every_node_even_a_dead_one(lapse, primary, replica):
    primary.run("SET", "k", "v")
    replica.catch_up(primary)
    first, second = lapse.json("status")["nodes"]
    assert (first["role"], first["keys"], first["replicas"]) == ("primary", 1, [replica.address])
    assert (second["address"], second["position"]) == (replica.address, first["position"])
    assert second["upstream"]["state"] == "streaming"

    primary.kill()
    outcome = lapse.run("--url", replica.url, "status", "--json")
    assert outcome.code == 3
    assert json.loads(outcome.out)["nodes"][0]["error"]["code"] == "UNAVAILABLE"


def test_a_replica_is_steered_verified_and_promoted(lapse, primary, replica):
    def on_replica(*words):
        return lapse.json("--url", replica.url, *words)

    assert on_replica("replica", "delay", "0") == {"address": replica.address, "apply_delay_ms": 0}
    assert on_replica("replica", "pause")["paused"] is True
    token = lapse.json("--token", "set", "k", "v")["token"]
    wait_until(lambda: on_replica("status")["nodes"][1]["upstream"]["pending"] == 1)
    step = on_replica("replica", "step")
    assert (step["applied"], step["position"], len(step["records"])) == (1, token, 1)
    assert on_replica("replica", "resume")["paused"] is False

    verified = on_replica("verify")
    assert (verified["equal"], verified["compared_keys"], verified["differences"]) == (True, 1, [])
    assert on_replica("promote") == {
        "primary": replica.address,
        "replicas": [{"address": primary.address, "follows": True}],
    }


def lab(lapse, *words):
    """The settings are those of somebody's own cluster, which a lab must leave out."""
    settings = {"LAPSE_REQUIREPASS": "a", "LAPSE_MASTERAUTH": "b", "LAPSE_URL": "lapses://?"}
    return [
        json.loads(line) for line in lapse.output("lab", *words, "--json", **settings).splitlines()
    ]


def test_the_stale_read_lab_gives_a_line_for_each_trial(lapse):
    trials = lab(lapse, "stale-read", "--ttl", "10", "--delay", "10")
    assert [trial["mode"] for trial in trials] == ["serve", "hide", "hide", "hide"]
    assert trials[0]["hidden_reads"] == 0


def test_the_expiry_lab_gives_a_line_for_each_mode(lapse):
    modes = lab(lapse, "expiry", "--due", 50, "--live", 0, "--duration", "100ms")
    assert [each["mode"] for each in modes] == ["exact", "sampled", "off"]
    assert (modes[2]["held_at_end"], modes[2]["all_gone_after_ms"]) == (50, None)


def test_the_lru_lab_gives_a_line_for_each_cache(lapse, tmp_path):
    exact, *sampled = lab(lapse, "lru", "--keys", 1000)
    assert (exact["evicted_read_first"], exact["evicted_read_last"], len(sampled)) == (500, 0, 3)
    assert (tmp_path / "lapse-lru.svg").exists()


def test_the_hit_ratio_lab_gives_a_line_for_each_policy(lapse):
    load = ("--load", "loop", "--keys", 200, "--requests", 1000, "--capacity", 50)
    exact, random = lab(lapse, "hit-ratio", *load, "--policy", "allkeys-random")
    assert (exact["policy"], exact["misses"]) == ("exact-lru", 1000)
    assert (random["policy"], random["capacity_keys"]) == ("allkeys-random", 100)
