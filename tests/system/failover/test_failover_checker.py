"""The checker of histories must be able to fail."""

import pytest

from harness import guarantees
from harness.guarantees import Read, Write
from harness.history import History
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only


def write_at(time, *, epoch=1, took=0.01, **fields):
    return Write(f"at {time}", f"node {epoch}", epoch, time, time + took, **fields)


def test_the_writes_that_one_election_loses_may_span_only_the_bound():
    writes = [write_at(time) for time in (0, 1, 1.5, 2.5)]
    assert guarantees.loss(writes, {"at 0", "at 1"}, 1) == []
    assert guarantees.loss(writes, {"at 0"}, 1) == ["epoch 1 lost 3 writes over 1.5 s"]
    assert guarantees.loss(writes, {"at 0"}, 2) == []
    assert guarantees.loss([write_at(0), write_at(5, epoch=2)], (), 1) == []


def test_a_slow_client_does_not_widen_a_loss():
    assert guarantees.loss([write_at(0, took=4), write_at(4.5, took=4)], (), 1) == []


def test_at_0_no_write_may_be_lost_whether_it_was_acknowledged_or_only_shown():
    assert guarantees.loss([write_at(0)], (), 0) == ["epoch 1 lost 1 writes over 0.0 s"]
    reads = [Read(key, "a", 0, found=key != "unseen") for key in ("kept", "gone", "unseen")]
    assert guarantees.shown_and_lost(reads, {"kept"}) == ["gone was shown by a, and lost"]


def test_a_confirmed_write_may_not_be_lost():
    assert guarantees.loss([write_at(0, confirmed=True), write_at(0.5)], (), 1) == [
        "at 0 was confirmed by every live replica, and lost"
    ]


def test_a_lost_write_must_be_set_aside():
    assert guarantees.silent_loss([write_at(0), write_at(1)], {"at 0"}) == [
        "at 1 was lost, and not set aside"
    ]


def test_an_old_epoch_may_answer_late_only_what_was_sent_in_time():
    writes = [write_at(4.5, took=5), write_at(4, epoch=2, took=1), write_at(5.5)]
    assert guarantees.second_writers(writes) == ["at 5.5 was acknowledged by a replaced primary"]


def test_an_epoch_has_one_primary():
    writes = [Write(node, node, 1, 0, 1) for node in ("a", "b")]
    assert guarantees.second_writers(writes) == ["epoch 1 had two primaries"]


def test_a_read_may_miss_only_a_write_that_is_too_new_or_was_lost():
    def judge(sent_at, max_staleness_s=None, *, found=False, kept=("at 1",)):
        read = Read("at 1", "a", sent_at, found, max_staleness_s)
        return guarantees.stale_reads([write_at(1, took=1)], [read], kept)

    assert judge(2.5) == ["at 1 was missed by a, as the primary"]
    assert judge(3.5, 1) == ["at 1 was missed by a, against the read's bound"]
    assert judge(1.5) == judge(2.5, 1) == judge(2.5, found=True) == judge(2.5, kept=()) == []


def test_two_primaries_that_were_set_by_hand_are_caught(stack, primary, replica):
    history = History(stack, [primary, replica])
    confirmed = history.await_write(primary, confirmed=True)
    replica.run("REPLICAOF", "NO", "ONE")
    history.await_write(replica)
    late = history.await_write(primary)

    def have_both_readers_missed():
        written = {write.key for write in history.writes if write.node == replica.address}
        stale = guarantees.stale_reads(list(history.writes), list(history.reads), written)
        return len({breach.rpartition(", ")[2] for breach in stale}) == 2

    wait_until(have_both_readers_missed, "plain and bounded reads were stale")
    wait_until(lambda: history.writes[-1].sent_at > late.acknowledged_at + 1)
    history.await_write(primary)
    history.stop()
    replica.run("DEL", confirmed.key)
    found = history.breaches(replica)
    assert set(found) >= {
        f"{late.key} was acknowledged by a replaced primary",
        f"{late.key} was lost, and not set aside",
        f"{confirmed.key} was confirmed by every live replica, and lost",
    }
    for words in (" writes over ", "as the primary", "against the read's bound"):
        assert any(words in breach for breach in found), words
