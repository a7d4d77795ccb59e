"""Commands and values on standard input."""

import json

import pytest

pytestmark = pytest.mark.release_only

SCRIPT = '# A comment\nset "a key" "caf\\xc3\\xa9"\n\nselect 2\nincr n\nselect 0\nget "a key"\n'


@pytest.mark.parametrize(
    "text", [SCRIPT, SCRIPT.rstrip(), "\ufeff" + SCRIPT.replace("\n", "\r\n")], ids=len
)
def test_a_script_runs_alike_however_it_was_saved(lapse, primary, text):
    assert lapse.run("--json", stdin=text.encode()).json_lines() == ["OK", "OK", 1, "OK", "café"]
    assert primary.redis(db=2).get("n") == b"1"


def test_a_script_in_utf16_is_refused_by_name(lapse, primary):
    outcome = lapse.run(stdin=SCRIPT.encode("utf-16"))
    assert (outcome.code, outcome.out) == (1, b"")
    assert "UTF-16" in outcome.error


def test_a_refused_line_is_named_and_the_rest_still_run(lapse, primary):
    outcome = lapse.run("--json", stdin=b"get\nnonesuch\nping\nquit\nset k v\n")
    assert (outcome.code, outcome.json_lines()) == (1, ["PONG"])
    errors = [json.loads(line)["error"] for line in outcome.error.splitlines()]
    assert [error.get("line") for error in errors] == [1, 2, None]
    assert primary.run("GET", "k") is None


@pytest.mark.parametrize("line", [b"select 99", b"select x", b'select "1'])
def test_a_failed_select_stops_a_script_before_it_writes_to_the_wrong_database(
    lapse, primary, line
):
    outcome = lapse.run(stdin=line + b"\nset k v\n")
    assert outcome.code == 1
    assert "stopped at line 1" in outcome.error
    assert primary.run("DBSIZE") == 0


def test_a_script_stops_at_multi_rather_than_run_its_commands_one_by_one(lapse, primary):
    outcome = lapse.run(stdin=b"MULTI\nSET k v\nDISCARD\n")
    assert outcome.code == 1
    assert "stopped at line 1" in outcome.error
    assert primary.run("DBSIZE") == 0


def test_a_script_stops_at_a_dead_node(lapse):
    outcome = lapse.run(stdin=b"ping\nping\n")
    assert (outcome.code, outcome.error.count("\n")) == (3, 1)


def test_a_script_keeps_its_token(lapse, primary, replica):
    lapse.output("--url", replica.url, "replica", "pause")
    token = lapse.json("--token", "set", "k", "v")["token"]
    script = f"lapse.after {token}\nget k\nlapse.after none\nget k\n".encode()
    outcome = lapse.run("--url", replica.url, "--max-wait", 0, stdin=script)
    assert outcome.out == b"OK\nOK\n(nil)\n"
    assert "line 2: BEHIND" in outcome.error


def test_a_lone_command_cannot_pass_for_having_set_something(lapse, primary):
    assert [lapse.run(name, 1).code for name in ("lapse.staleness", "auth")] == [1, 1]


def test_an_endless_line_is_refused(lapse, primary):
    outcome = lapse.run(stdin=b"x" * (65 << 20))
    assert outcome.code == 1
    assert "longer than 64 MiB" in outcome.error


def test_any_bytes_go_in_raw_and_what_is_printed_reads_back(lapse, primary):
    value = bytes(range(256))
    assert lapse.output("-x", "set", "k", stdin=value) == "OK\n"
    assert lapse.run("--raw", "get", "k").out == value + b"\n"
    shown = lapse.output("get", "k")
    assert shown.isascii()
    assert shown.removesuffix("\n").isprintable()
    lapse.output(stdin=f"set copy {shown}".encode())
    assert primary.run("GET", "copy") == value


def test_only_the_bytes_that_need_it_are_escaped(lapse, primary):
    primary.run("SET", "k", "données\0cafe'")
    assert lapse.output("get", "k") == r'''"donn\xc3\xa9es\x00cafe'"''' + "\n"


def test_client_list_has_a_line_for_each_client(lapse, primary):
    for name in ("ada", "bob"):
        primary.redis(client_name=name).ping()
    lines = lapse.output("client", "list").splitlines()
    assert [line[:3] for line in lines if "name=ada" in line or "name=bob" in line] == ["id="] * 2


def test_raw_output_shows_a_terminal_its_letters_and_no_control_code(lapse, primary):
    primary.run("SET", "k", "é\t日\x1b[\x9b\0".encode() + b"\xffa\xe6")
    controls = r"\x1b[\xc2\x9b\x00\xffa\xe6" + "\r\n"
    assert lapse.on_terminal("--raw", "get", "k", LC_ALL="C.UTF-8").read() == "é\t日" + controls
    for locale in ("C", "not installed"):
        shown = lapse.on_terminal("--raw", "get", "k", LC_ALL=locale).read()
        assert shown == "\\xc3\\xa9\t\\xe6\\x97\\xa5" + controls


def test_an_option_after_a_command_is_a_word_of_it_and_a_refusal_says_so(lapse, primary):
    lapse.output("set", "k", "--json")
    assert primary.run("GET", "k") == b"--json"
    assert "options go before the command" in lapse.run("get", "k", "--json").error
    assert "options" not in lapse.run("get", "k", "-1").error
