"""The checker of histories must be able to fail."""

import pytest

from harness.history import History, Write, breaches

pytestmark = pytest.mark.release_only


def test_an_old_epoch_may_answer_late_only_what_was_sent_in_time():
    newer = Write("new", None, epoch=2, sent_at=4, acknowledged_at=5)
    slow = Write("slow", None, epoch=1, sent_at=4.5, acknowledged_at=9)
    late = Write("late", None, epoch=1, sent_at=5.5, acknowledged_at=6)
    assert breaches([slow, newer, late], {"new", "slow", "late"}, ()) == [
        "late was acknowledged by a replaced primary"
    ]


def test_only_an_unconfirmed_write_may_be_set_aside():
    writes = [Write(key, None, 1, 0, 1, confirmed=key == "sure") for key in ("sure", "a", "b")]
    assert breaches(writes, (), {"sure", "a"}) == [
        "sure was confirmed by every live replica, and lost",
        "b was lost, and not set aside",
    ]


def test_two_primaries_that_were_set_by_hand_are_caught(stack, primary, replica):
    history = History(stack, [primary, replica])
    confirmed = history.await_write(primary, confirmed=True)
    replica.run("REPLICAOF", "NO", "ONE")
    history.await_write(replica)
    late = history.await_write(primary)
    history.stop()
    replica.run("DEL", confirmed.key)
    assert set(history.breaches(replica)) >= {
        f"{late.key} was acknowledged by a replaced primary",
        f"{late.key} was lost, and not set aside",
        f"{confirmed.key} was confirmed by every live replica, and lost",
    }
