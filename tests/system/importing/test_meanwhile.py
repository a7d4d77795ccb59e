"""What happens at either end while a key is on its way."""

import signal

import pytest

from harness.waiting import wait_until
from importing.sources import Tap, at_request, contents, fill

# The command that reads each type.
READS = {"string": b"GETRANGE", "hash": b"HSCAN", "list": b"LRANGE", "zset": b"ZRANGE"}


def fill_large(client, kind="list"):
    fill(client, kind, "large", 5 * 1024, 1024)


def test_small_keys_are_copied_as_they_are_when_they_are_read(lapse, primary, source, stack):
    old = source.redis()
    old.mset({"retyped": 1, "deleted": 1, "expired": 1, "grown": 1, "streamed": 1, "raced": 1})
    old.sadd("raced set", 1)

    def change():
        old.delete("retyped", "deleted", "streamed")
        old.rpush("retyped", "item")
        old.xadd("streamed", {"a": 1})
        old.pexpireat("expired", 1)
        fill(old, "string", "grown", 5 * 1024, 1024)
        primary.run("MSET", "raced", "newer", "raced set", "newer")

    outcome = lapse.run("--json", "import", Tap(stack, source, at_request(b"MULTI", 1, change)).url)
    summary = outcome.json_lines()[-1]
    assert [summary[fate] for fate in ("copied", "kept", "gone", "skipped")] == [2, 2, 2, 1]
    old.delete("streamed")
    old.mset({"raced": "newer", "raced set": "newer"})
    assert contents(primary.redis()) == contents(old)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("string", "SETRANGE large 0 newer"),
        ("string", "SET large short"),
        ("list", "LMOVE large large LEFT RIGHT"),
        ("list", "SET large retyped"),
        ("zset", "ZPOPMIN large"),
        ("hash", "PEXPIRE large 999999999"),
        ("hash", "PEXPIREAT large 1"),
        ("hash", "FLUSHALL"),
    ],
)
def test_a_large_key_that_changes_is_read_again(lapse, primary, source, stack, kind, change):
    old = source.redis()
    fill_large(old, kind)
    before = contents(old)
    seen = []

    def look_and_change():
        seen.append(primary.run("KEYS", "*"))
        old.execute_command(*change.split())

    lapse.output("import", Tap(stack, source, at_request(READS[kind], 3, look_and_change)).url)
    assert contents(primary.redis()) == contents(old) != before
    [[draft]] = seen
    assert draft.startswith(b"lapse-import:")


def test_a_large_key_that_never_rests_is_skipped_and_the_old_value_stays(
    lapse, primary, source, stack
):
    old = source.redis()
    fill_large(old)
    fill(old, "list", "small", 1000)
    primary.run("SET", "large", "earlier")

    def rotate(_):
        for key in ("large", "small"):
            old.lmove(key, key)

    outcome = lapse.run("import", "--replace", Tap(stack, source, rotate).url)
    assert outcome.code == 1
    assert outcome.out.startswith(b"Copied 1 key\nSkipped 1 key: changed during each try")
    assert sorted(primary.run("KEYS", "*")) == [b"large", b"small"]
    assert primary.run("GET", "large") == b"earlier"
    assert set(primary.run("LRANGE", "small", 0, -1)) == set(old.lrange("small", 0, -1))


@pytest.mark.parametrize("request_word", [(b"LRANGE", 3), (b"EXEC", 1)], ids=["midway", "at-end"])
def test_a_draft_that_the_node_loses_is_not_passed_off(lapse, primary, source, stack, request_word):
    fill_large(source.redis())
    tap = Tap(stack, source, at_request(*request_word, lambda: primary.run("FLUSHALL")))
    outcome = lapse.run("import", tap.url)
    assert outcome.code == 1
    assert b"the node had no room" in outcome.out
    assert primary.run("DBSIZE") == 0


@pytest.mark.release_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_import_leaves_no_part_of_a_key(lapse, primary, source, stack, number):
    fill_large(source.redis())
    started = []
    stop = at_request(b"LRANGE", 3, lambda: wait_until(lambda: started)[0].send_signal(number))
    started.append(lapse.start("import", Tap(stack, source, stop).url))
    out, error = started[0].communicate()
    assert (started[0].returncode, error) == (-number, "")
    drafts = primary.run("KEYS", "*")
    if number == signal.SIGINT:
        assert (out, drafts) == ("Copied 0 keys\nStopped after 0 of about 1 keys\n", [])
    else:
        [draft] = drafts
        assert draft.startswith(b"lapse-import:")
        assert 0 < primary.run("TTL", draft) <= 600
    assert lapse.output("import", source.url) == "Copied 1 key\n"
    assert contents(primary.redis())[b"large"] == contents(source.redis())[b"large"]


@pytest.mark.parametrize("end", ["source", "node"])
def test_losing_either_end_is_named(lapse, primary, source, stack, end):
    fill_large(source.redis())
    kill = source.process.kill if end == "source" else primary.kill
    tap = Tap(stack, source, at_request(b"LRANGE", 3, kill))
    outcome = lapse.run("--json", "import", tap.url)
    assert outcome.code == 3
    address = tap.url.removeprefix("redis://") if end == "source" else primary.address
    assert address in outcome.error
    assert outcome.json_lines()[-1]["complete"] is False
    assert primary.restart().run("EXISTS", "large") == 0
