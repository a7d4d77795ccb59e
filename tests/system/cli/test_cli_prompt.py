"""`lapse` on a real terminal."""

import stat

import pexpect
import pytest

from harness.waiting import wait_until

pytestmark = pytest.mark.release_only

UP, CTRL_C, CTRL_D, CTRL_R = "\x1b[A", "\x03", "\x04", "\x12"
PROMPT = r"127\.0\.0\.1:\d+(\[\d+\])?> $"


def open_prompt(lapse, *words, **env):
    terminal = lapse.on_terminal(*words, **{"NO_COLOR": "1"} | env)
    terminal.expect(PROMPT)
    return terminal


def enter(terminal, keys):
    """Returns what is shown between the line and the next prompt."""
    terminal.send(keys + "\r")
    terminal.expect("\n")
    terminal.expect(PROMPT)
    return terminal.before.strip()


def finish(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()


def test_commands_run_until_ctrl_d_whether_or_not_they_fail(lapse, primary):
    terminal = open_prompt(lapse)
    assert enter(terminal, 'set k "two café"') == "OK"
    assert primary.run("GET", "k") == "two café".encode()
    assert "wrong number of arguments" in enter(terminal, "get")
    assert "quote" in enter(terminal, 'get "k')
    assert enter(terminal, "select 3") == "OK"
    assert terminal.after == f"{primary.address}[3]> "
    assert enter(terminal, "get k") == "(nil)"
    terminal.send(CTRL_D)
    assert finish(terminal) == 0


def test_the_prompt_outlasts_its_node(lapse, node):
    terminal = open_prompt(lapse)
    assert "cannot reach" in terminal.before
    node.start()
    wait_until(lambda: enter(terminal, "ping") == "PONG")


def test_the_history_outlasts_the_prompt_and_two_prompts_share_it(lapse, primary, tmp_path):
    first, second = open_prompt(lapse), open_prompt(lapse)
    enter(first, "incr apples")
    enter(second, "incrby pears 10")
    assert enter(first, UP) == "(integer) 2"
    first.send("quit\r")
    assert finish(first) == 0

    third = open_prompt(lapse)
    assert enter(third, UP) == "(integer) 3"
    third.send(CTRL_R + "pears")
    third.expect("pears 10")
    third.send("\r")
    third.expect_exact("(integer) 20")
    assert stat.S_IMODE((tmp_path / ".lapse_history").stat().st_mode) == 0o600


def test_no_password_reaches_the_history(lapse, primary, tmp_path):
    terminal = open_prompt(lapse)
    enter(terminal, "echo kept")
    for line in (
        "auth hunter2",
        '  "AUTH" default hunter2',
        'auth "hunter2',
        "hello 3 auth default hunter2",
        "config set masterauth hunter2",
        "config set maxmemory x RequirePass hunter2",
        "config set primaryauth hunter2",
        "config set tls-key-file-pass hunter2",
        "echo lapse://:hunter2@host",
    ):
        enter(terminal, line)
    assert enter(terminal, UP) == '"kept"'
    for line in ("hunter2", "auht hunter2", " set secret hunter2"):
        enter(terminal, line)
    saved = (tmp_path / ".lapse_history").read_text()
    assert "kept" in saved
    assert "hunter2" not in saved


def test_a_file_that_is_no_history_is_left_alone(lapse, primary, tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("my notes\n")
    terminal = open_prompt(lapse, LAPSE_HISTORY_FILE=str(notes))
    assert "history will not be saved" in enter(terminal, "ping")
    assert enter(terminal, "ping") == "PONG"
    assert notes.read_text() == "my notes\n"


def test_the_history_can_be_turned_off(lapse, primary, tmp_path):
    assert enter(open_prompt(lapse, LAPSE_HISTORY_FILE=""), "ping") == "PONG"
    assert not (tmp_path / ".lapse_history").exists()


def test_tab_completes_a_name_and_help_explains_it(lapse, primary):
    terminal = open_prompt(lapse)
    assert enter(terminal, "dbs\t") == "(integer) 0"
    assert enter(terminal, "help GETR\t").startswith("GETRANGE key first last")


def test_ctrl_c_drops_the_line(lapse, primary):
    terminal = open_prompt(lapse)
    terminal.send("set k v")
    terminal.expect("set k v")
    terminal.send(CTRL_C)
    terminal.expect(r"\^C\s+" + PROMPT)
    assert enter(terminal, "get k") == "(nil)"


def test_ctrl_c_stops_waiting_for_a_reply(lapse, primary, tmp_path):
    terminal = open_prompt(lapse)
    primary.freeze()
    terminal.send("dbsize\r")
    wait_until((tmp_path / ".lapse_history").exists, "the line was read")
    terminal.send(CTRL_C)
    terminal.expect("stopped waiting.*" + PROMPT)
    primary.thaw()
    assert enter(terminal, "ping") == "PONG"
    terminal.send(CTRL_D)
    assert finish(terminal) == 0


@pytest.mark.parametrize("words", [["ping"], ["get"], ["status"]])
def test_only_a_terminal_that_wants_colour_gets_it(lapse, primary, words):
    assert "\x1b[" in lapse.on_terminal(*words).read()
    assert "\x1b" not in lapse.on_terminal(*words, NO_COLOR="1").read()
    assert "\x1b" not in lapse.on_terminal(*words, TERM="dumb").read()
    assert "\x1b" not in lapse.on_terminal("--json", *words).read()
    piped = lapse.run(*words)
    assert "\x1b" not in piped.out.decode() + piped.error
