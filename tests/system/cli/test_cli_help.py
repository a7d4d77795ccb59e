"""Help, and completion in the real shells. Neither needs a node."""

import re
import shlex
import subprocess

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.release_only


def help_pages(lapse, *path):
    page = lapse.output(*path, "--help")
    yield path, page
    listed = page.partition("Subcommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listed, re.MULTILINE):
        yield from help_pages(lapse, *path, name)


def test_every_subcommand_has_examples_and_every_option_is_in_the_manual(lapse):
    manual = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("cli", "import", "labs"))
    pages = dict(help_pages(lapse))
    assert {("watch",), ("lab", "lru"), ("replica", "step")} < pages.keys()
    for path, page in pages.items():
        assert lapse.output("help", *path) == page
        examples = page.partition("Examples:\n")[2].splitlines()
        assert any(set(path) < set(shlex.split(line)) for line in examples), path
        for option in re.findall(r"--[a-z-]+", page):
            assert f"`{option}" in manual


def test_help_knows_the_commands_of_the_node(lapse):
    assert lapse.output("help", "SET").startswith("SET key value [NX|XX")
    assert {"get", "hset", "replicaof"} < set(lapse.output("help", "commands").split())
    assert lapse.run("help", "nonesuch").code == 2


def test_the_version_is_that_of_the_node(lapse, primary):
    version = primary.info()["lapse_version"]
    assert lapse.output("--version") == f"lapse {version}\n"
    assert lapse.json("--version") == {"version": version}


def test_completion_needs_a_known_shell_and_no_good_url(lapse):
    assert "complete -F" in lapse.output("completion", "bash", LAPSE_URL="redis://")
    outcome = lapse.run("completion", "csh")
    assert (outcome.code, outcome.out) == (2, b"")
    assert "bash,zsh,fish" in outcome.error


# What is typed, and the word that Tab makes of its end.
COMPLETIONS = [
    ("prom", "promote"),
    ("member rem", "remove"),
    ("hgeta", "hgetall"),
    ("--askp", "--askpass"),
    ("--url 127.0.0.1:7380 replica pa", "pause"),
    ("--url=lapse://host:1 -n 2 lab hit", "hit-ratio"),
    ("--password status verif", "verify"),
    ("lab hit-ratio --load po", "power-law"),
    ("watch user: --cou", "--count"),
    ("status --js", "--json"),
    ("--tls-ca auth", "authority.crt"),
    ("completion z", "zsh"),
    ("get prom", "prom"),
]


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc"], "source <(lapse completion bash)"),
        (["zsh", "-f"], "autoload compinit; compinit -u; source <(lapse completion zsh)"),
        (
            ["zsh", "-f"],
            "lapse completion zsh >_lapse; fpath+=$PWD; autoload compinit; compinit -u",
        ),
    ],
    ids=["bash", "zsh-sourced", "zsh-installed"],
)
def test_tab_completes_in_a_shell(lapse, tmp_path, shell, setup):
    (tmp_path / "authority.crt").touch()
    terminal = lapse.spawn(shell, {"PS1": "ready$ "})
    terminal.expect_exact("ready$ ")
    terminal.send(setup + """; lapse() { printf '%s=%s;' last "${@: -1}"; }; echo $((6*7))done\r""")
    terminal.expect("42done")
    for typed, word in COMPLETIONS:
        terminal.expect_exact("ready$ ")
        terminal.send(f"lapse {typed}\t\r")
        terminal.expect("last=(.*?);")
        assert terminal.match[1] == word, typed


def test_fish_suggests_the_same_words(lapse, tmp_path):
    (tmp_path / "authority.crt").touch()
    for typed, word in COMPLETIONS:
        script = "lapse completion fish | source; complete --do-complete $argv[1]"
        command = ["fish", "--no-config", "-c", script, f"lapse {typed}"]
        done = subprocess.run(
            command, env=lapse.env, cwd=tmp_path, capture_output=True, text=True, check=True
        )
        words = [line.split("\t")[0] for line in done.stdout.splitlines()]
        assert (words[:1], done.stderr) == ([] if typed.endswith(word) else [word], ""), typed
