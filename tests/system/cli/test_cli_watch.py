"""`lapse watch`"""

import re
import signal

import pytest

pytestmark = pytest.mark.release_only


def start_watch(lapse, *words):
    watch = lapse.start("watch", *words)
    assert watch.stderr.readline().startswith("Watching")
    return watch


def now(lapse):
    return lapse.json("--token", "ping")["token"]


def test_each_change_under_the_prefix_is_printed_as_it_happens(lapse, primary):
    watch = start_watch(lapse, "user:")
    primary.run("SET", "other", "v")
    for command, ending in [
        (("SET", b"user:\x1b\n\xff", "v"), r'written "user:\\x1b\\n\\xff"'),
        (("SET", "user:1", "v"), 'written "user:1"'),
        (
            ("PEXPIREAT", "user:1", 4102444800000),
            'deadline-changed "user:1" deadline 2100-01-01T00:00:00.000Z',
        ),
        (("DEL", "user:1"), 'deleted "user:1"'),
        (("SET", "user:2", "v", "PX", 50), r'written "user:2" deadline \S+'),
        (("PING",), r'expired "user:2" deadline \S+'),
        (("FLUSHDB",), "flushed"),
    ]:
        primary.run(*command)
        assert re.fullmatch(rf"\S+Z \d+-[0-9a-f]{{16}}-\d+ {ending}\n", watch.stdout.readline())
    watch.send_signal(signal.SIGINT)
    assert watch.wait() == -signal.SIGINT


def test_a_watch_goes_on_from_where_another_stopped(lapse, primary):
    start = now(lapse)
    for key in ("a", b"\xff", "c"):
        primary.run("SET", key, "v")
    events = lapse.run("watch", "--json", "--after", start, "--count", 2).json_lines()
    assert [event["key"] for event in events] == ["a", {"base64": "/w=="}]
    last = lapse.json("--after", events[-1]["position"], "watch", "--count", 1)
    assert (last["kind"], last["key"], last["deadline_unix_ms"]) == ("written", "c", None)


@pytest.mark.parametrize("words", [["status"], ["help"], ["--", "-x"]])
def test_any_word_can_be_the_prefix_in_any_database(lapse, primary, words):
    start = now(lapse)
    primary.run("SET", words[-1] + "0", "v")
    primary.redis(db=3).mset({"other": "v", words[-1] + "3": "v"})
    event = lapse.json("-n", 3, "watch", "--after", start, "--count", 1, *words)
    assert event["key"] == words[-1] + "3"


def test_a_position_from_another_history_is_an_error(lapse, primary):
    outcome = lapse.run("watch", "--after", "1-0123456789abcdef-1")
    assert (outcome.code, outcome.out) == (1, b"")
    assert "LOST" in outcome.error


def test_a_node_that_stays_dead_ends_the_watch_which_says_how_to_go_on(lapse, primary):
    watch = start_watch(lapse, "--timeout", "5s")
    primary.run("SET", "before", "v")
    assert "before" in watch.stdout.readline()
    primary.kill()
    assert watch.wait() == 3
    position = re.search(r"--after (\S+)", watch.stderr.read())[1]
    primary.restart().run("SET", "after", "v")
    assert lapse.json("watch", "--after", position, "--count", 1)["key"] == "after"


def test_a_watch_ends_quietly_once_nobody_reads_it(lapse, primary):
    watch = start_watch(lapse)
    watch.stdout.close()
    primary.run("SET", "k", "v")
    assert (watch.wait(), watch.stderr.read()) == (-signal.SIGPIPE, "")


@pytest.mark.parametrize("words", [["--count", "0"], ["--after", "soon"], ["a", "b"]])
def test_bad_usage_is_named_before_any_call(lapse, words):
    outcome = lapse.run("watch", *words)
    assert outcome.code == 2
    assert f'"{words[-1]}"' in outcome.error
