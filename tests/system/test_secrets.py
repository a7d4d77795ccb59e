"""Where passwords come from, and where they never go."""

from pathlib import Path

import pytest
import redis

SECRET = "hunter 2"


def assert_guarded(node):
    with pytest.raises(redis.AuthenticationError):
        node.redis(password=None).ping()
    node.password = SECRET
    assert node.run("PING")


@pytest.fixture
def config_file(tmp_path):
    path = tmp_path / "lapse.conf"
    path.write_text("hz 20\n")
    path.chmod(0o644)
    return path


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n\r\n", "\ufeff{}\r\n"])
def test_password_file_is_read_as_editors_save_it(new_node, form):
    node = new_node()
    (node.dir / "secret").write_bytes(form.format(SECRET).encode())
    assert_guarded(node.start("--requirepass-file", "secret"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\n", "it is empty"),
        (b"hunter\n2", "more than one line"),
        (SECRET.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_bad_password_file_stops_the_start(new_node, content, cause):
    node = new_node()
    if content is not None:
        (node.dir / "secret").write_bytes(content)
    message = node.refusal("--requirepass-file", "secret")
    assert "requirepass-file" in message
    assert cause in message
    assert "hunter" not in message


def test_environment_gives_both_passwords(new_node):
    primary = new_node().start(env={"LAPSE_REQUIREPASS": SECRET})
    assert_guarded(primary)
    primary.run("SET", "k", "v")
    replica = new_node()
    replica.start("--replicaof", "127.0.0.1", primary.port, env={"LAPSE_MASTERAUTH": SECRET})
    replica.catch_up(primary)
    assert replica.run("GET", "k") == b"v"


def test_option_overrides_the_environment_and_says_so(new_node):
    node = new_node().start("--requirepass", SECRET, env={"LAPSE_REQUIREPASS": "other"})
    assert_guarded(node)
    assert "Ignoring LAPSE_REQUIREPASS" in node.output()


def test_password_shows_in_no_reply_log_or_process_list(new_node):
    flags = ["--requirepass", SECRET, f"--masterauth={SECRET}", "--loglevel", "debug"]
    node = new_node().start(*flags)
    assert node.redis().config_get("requirepass") == {"requirepass": "(hidden)"}
    with pytest.raises(redis.ResponseError, match="in place of a password"):
        node.run("CONFIG", "SET", "requirepass", "(hidden)")
    for text in (
        node.redis().config_get("*"),
        node.call("AdminService/GetOptions"),
        node.run("INFO", "everything"),
        Path(f"/proc/{node.process.pid}/cmdline").read_text(),
        node.output(),
    ):
        assert "hunter" not in str(text)


def test_rewrite_leaves_out_passwords_from_a_file_or_the_environment(new_node, config_file):
    node = new_node()
    (node.dir / "secret").write_text(SECRET)
    node.start(config_file, "--requirepass-file", "secret", env={"LAPSE_MASTERAUTH": SECRET})
    assert_guarded(node)
    node.run("CONFIG", "REWRITE")
    assert "requirepass-file secret" in config_file.read_text()
    assert "hunter" not in config_file.read_text()


def test_rewrite_puts_a_password_only_in_a_file_that_others_cannot_read(new_node, config_file):
    node = new_node().start(config_file)
    node.run("CONFIG", "SET", "requirepass", SECRET)
    assert_guarded(node)
    with pytest.raises(redis.ResponseError, match="chmod o-r"):
        node.run("CONFIG", "REWRITE")
    assert "hunter" not in config_file.read_text() + node.output()

    config_file.chmod(0o640)
    node.run("CONFIG", "REWRITE")
    assert_guarded(node.restart())
