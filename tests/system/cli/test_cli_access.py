"""Passwords, TLS and URLs."""

from urllib.parse import quote

import pytest

from harness.certificates import Authority

pytestmark = pytest.mark.release_only

PASSWORD = "hunter2 @:/?%é"
GUARDED = ("--requirepass", PASSWORD, "--masterauth", PASSWORD)


def url_with(password, node):
    return f"lapse://:{quote(password, safe='')}@{node.address}"


def test_a_flag_outranks_the_url_which_outranks_the_environment(lapse, node):
    node.start(*GUARDED)
    right, wrong = url_with(PASSWORD, node), url_with("wrong", node)
    assert lapse.output("ping", LAPSE_PASSWORD=PASSWORD) == "PONG\n"
    assert lapse.output("ping", LAPSE_URL=right, LAPSE_PASSWORD="wrong") == "PONG\n"
    assert lapse.output("--url", wrong, "--password", PASSWORD, "ping") == "PONG\n"


@pytest.mark.parametrize("words", [["ping"], ["status"], ["verify"], ["promote"], ["watch"]])
def test_a_missing_or_wrong_password_has_its_own_exit_code(lapse, node, words):
    node.start(*GUARDED)
    missing = lapse.run(*words)
    assert missing.code == 4
    assert "LAPSE_PASSWORD" in missing.error
    wrong = lapse.run("--url", url_with("hunter3", node), *words)
    assert wrong.code == 4
    assert "WRONGPASS" in wrong.error
    assert "hunter" not in wrong.error


def test_a_password_file_works_as_people_save_it(lapse, node, tmp_path):
    node.start(*GUARDED)
    for text in (PASSWORD, f"{PASSWORD}\n", f"\ufeff{PASSWORD}\r\n"):
        (tmp_path / "password").write_bytes(text.encode())
        assert lapse.output("--password-file", "password", "ping") == "PONG\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\n", "is empty"),
        (b"hunter2\nmore\n", "more than one line"),
        ("hunter2".encode("utf-16"), "UTF-16"),
        (b"hunter2" * 2000, "larger than"),
    ],
    ids=["missing", "empty", "two-lines", "utf-16", "large"],
)
def test_a_bad_password_file_is_named(lapse, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "password").write_bytes(content)
    outcome = lapse.run("--password-file", "password", "ping")
    assert outcome.code == 2
    assert cause in outcome.error
    assert "hunter2" not in outcome.error


def test_a_password_is_asked_for_unseen_and_only_on_a_terminal(lapse, node):
    node.start(*GUARDED)
    terminal = lapse.on_terminal("--askpass", "ping", NO_COLOR="1")
    terminal.expect("Password: ")
    terminal.waitnoecho()
    terminal.send(PASSWORD + "\r")
    assert terminal.read().strip() == "PONG"
    assert "no terminal" in lapse.run("--askpass", "ping", stdin=b"hunter2\n").error


def test_the_prompt_logs_in_and_a_wrong_password_changes_nothing(lapse, node):
    node.start(*GUARDED)
    terminal = lapse.on_terminal(NO_COLOR="1")
    terminal.expect("type `auth`.*> ")
    terminal.send("auth\r")
    terminal.expect("Password: ")
    terminal.waitnoecho()
    terminal.send(PASSWORD + "\r")
    terminal.expect("OK.*> ")
    assert "hunter2" not in terminal.before
    terminal.send("auth wrong\r")
    terminal.expect("WRONGPASS.*> ")
    terminal.send("ping\r")
    terminal.expect("PONG")


@pytest.mark.parametrize(
    "line",
    [
        "--url URL ping",
        "--url URL --json status",
        "--url URL/x ping",
        "--url URL?nope=1 ping",
        "--url URL --url URL ping",
        "--url URL --help",
        "--uri=URL ping",
        "URL ping",
        "status URL",
        "-phunter2 ping",
    ],
)
def test_no_message_repeats_a_password(lapse, node, line):
    url = url_with("hunter2", node)
    outcome = lapse.run(*line.replace("URL", url).split(), LAPSE_URL=url)
    shown = outcome.out.decode() + outcome.error
    assert shown
    assert "hunter2" not in shown


def test_the_url_gives_the_database_unless_a_flag_does(lapse, primary):
    lapse.output("--url", primary.url + "/2", "set", "k", "two")
    lapse.output("--url", primary.url + "/2", "-n", 0, "set", "k", "zero")
    assert [primary.redis(db=db).get("k") for db in (0, 2)] == [b"zero", b"two"]


def test_of_several_addresses_the_primary_is_called_or_else_a_live_one(lapse, primary, replica):
    url = f"lapse://{replica.address},{primary.address}"
    assert lapse.output("--url", url, "set", "k", "v") == "OK\n"
    replica.catch_up(primary)
    primary.kill()
    assert lapse.json("--url", f"{primary.address},{replica.address}", "get", "k") == "v"


def test_tls_comes_from_flags_or_the_url(lapse, node, authority):
    node.start(*authority.node_flags())
    url = f"lapses://{node.address}?{authority.url_query()}"
    assert lapse.output("--tls-ca", authority.ca, "ping") == "PONG\n"
    assert lapse.output("ping", LAPSE_URL=url) == "PONG\n"


def test_a_fault_of_tls_is_named(lapse, node, authority, tmp_path):
    node.start(*authority.node_flags(mutual=True))
    stranger = Authority(tmp_path / "stranger")
    for words, code, cause in [
        ([], 3, "TLS"),
        (["--tls"], 4, "certificate"),
        (["--tls-ca", stranger.ca], 4, "certificate"),
        (["--tls-ca", authority.ca], 3, "certificate"),
        (["--tls-ca", "missing.crt"], 2, "missing.crt"),
        (["--tls-ca", authority.ca, "--tls-cert", authority.cert], 2, "key"),
    ]:
        outcome = lapse.run(*words, "ping")
        assert (outcome.code, cause in outcome.error) == (code, True), (words, outcome)


def test_cluster_commands_carry_the_credentials_to_every_node(lapse, node, new_node, authority):
    flags = (*GUARDED, *authority.node_flags(mutual=True))
    node.start(*flags)
    first, second = new_node().follow(node, *flags), new_node().follow(node, *flags)
    url = url_with(PASSWORD, first).replace("lapse:", "lapses:")
    url += "?" + authority.url_query(mutual=True)

    assert lapse.output("status", LAPSE_URL=url).count("streaming") == 2
    assert lapse.output("verify", LAPSE_URL=url).count("equals") == 2
    assert "hunter2" not in lapse.output("promote", LAPSE_URL=url)
    assert [each.info()["role"] for each in (node, first, second)] == ["slave", "master", "slave"]
    assert second.info()["master_port"] == first.port
