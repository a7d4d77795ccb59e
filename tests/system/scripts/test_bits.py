import random

import pytest


def random_command(draw):
    def key():
        return draw.choice(["a", "b", "c", "list"] if draw.random() < 0.1 else "abc")

    def index():
        return draw.choice([draw.randint(-30, 30), draw.randint(-300, 300), 2**62, -(2**62)])

    def unit():
        return draw.choice([[], ["BIT"], ["byte"]])

    def step():
        kind = draw.choice([f"i{draw.randint(1, 64)}", f"u{draw.randint(1, 63)}", "i64", "u63"])
        field = [kind, draw.choice([draw.randrange(200), f"#{draw.randrange(4)}"])]
        number = draw.randint(-(2**62), 2**62) >> draw.randrange(63)
        overflow = ["OVERFLOW", draw.choice(["wrap", "sat", "fail"])]
        return draw.choice(
            [["GET", *field], ["SET", *field, number], ["INCRBY", *field, number], overflow]
        )

    return draw.choice(
        [
            ["SETBIT", key(), draw.randrange(300), draw.randrange(2)],
            ["GETBIT", key(), draw.randrange(300)],
            ["BITCOUNT", key(), *draw.choice([[], [index(), index(), *unit()]])],
            ["BITPOS", key(), draw.randrange(2), *draw.choice([[], [index()]])],
            ["BITPOS", key(), draw.randrange(2), index(), index(), *unit()],
            ["BITOP", draw.choice(["and", "or", "xor", "not"]), draw.choice("abc"), key(), key()],
            ["BITOP", "NOT", draw.choice("abc"), key()],
            ["BITFIELD", key(), *(word for _ in range(4) for word in step())],
            ["BITFIELD_RO", key(), *step()],
            ["SET", draw.choice("abc"), draw.choice([b"\0", b"\xff"]) * draw.randrange(30)],
            ["DEL", draw.choice("abc")],
            ["GET", key()],
        ]
    )


def test_bit_commands_answer_as_redis_does_and_replicate(
    lapse, real_redis, primary, replica, connect
):
    draw = random.Random(1)
    for command in [["RPUSH", "list", "x"], *(random_command(draw) for _ in range(6000))]:
        assert lapse(*command) == real_redis(*command), command
    replica.catch_up(primary)
    assert connect(replica)("MGET", *"abc") == real_redis("MGET", *"abc")


@pytest.mark.release_only
def test_bad_arguments_get_rediss_errors_and_change_nothing(lapse, real_redis):
    for line in [
        "SETBIT k -1 1",
        "SETBIT k 4294967296 1",
        "SETBIT k 0 2",
        "GETBIT k x",
        "BITPOS k 2",
        "BITOP NAND k a",
        "BITFIELD k SET u8 0 1 GET u64 0",
        "BITFIELD k SET u8 0 1 GET i8 #-1",
        "BITFIELD k SET u8 0 1 GET i64 #67108864",
        "BITFIELD k SET u8 0 1 OVERFLOW x",
        "BITFIELD k SET u8 0 1 INCRBY u8 0",
        "BITFIELD k SET u8 0 x",
    ]:
        error = lapse(*line.split())
        assert error.startswith(b"-ERR")
        assert error == real_redis(*line.split())
    assert lapse("DBSIZE") == b":0\r\n"


def test_a_small_change_to_a_large_string_logs_little_and_keeps_the_deadline(primary):
    def file_bytes():
        return sum(path.stat().st_size for path in primary.dir.rglob("*") if path.is_file())

    client = primary.redis()
    client.set("map", bytes(4_000_000), ex=1000)
    before = file_bytes()
    client.setbit("map", 7, 1)
    client.setbit("map", 64_000_000, 1)
    client.execute_command("BITFIELD", "map", "INCRBY", "u8", "#1000", 255)
    assert file_bytes() - before < 1000
    primary.restart()
    assert primary.run("BITCOUNT", "map") == 10
    assert primary.run("STRLEN", "map") == 8_000_001
    assert primary.run("TTL", "map") > 0


def test_a_string_that_maxmemory_could_never_hold_is_refused(lapse):
    lapse("CONFIG", "SET", "maxmemory", "10mb")
    assert lapse("SETBIT", "k", 2**32 - 1, 1).startswith(b"-OOM")
    assert lapse("BITFIELD", "k", "SET", "u8", 2**31, 1).startswith(b"-OOM")
    assert lapse("DBSIZE") == b":0\r\n"
