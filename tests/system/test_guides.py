"""The guides' own commands, run in one bash against real nodes, etcd and openssl.

A machine is a loopback address and a directory. guide_machines.sh stands in for ssh, apt and
systemd, and the guides' ports give way to reserved ones.
"""

import os
import re
import shlex
import signal
import subprocess
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest

from harness.paths import LAPSE, ROOT
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S

pytestmark = pytest.mark.release_only

MACHINES = Path(__file__).with_name("guide_machines.sh")
A, B, C, NEW = (f"127.0.0.{number}" for number in (2, 3, 4, 5))
SECTIONS = {
    "cluster": ["Set it up", "Connect", "Try a failover"],
    "nodes": ["Add a node", "Move the primary", "Remove a node", "Upgrade"],
    "backups": ["Back up one node", "Restore one node", "Back up a cluster", "Restore a cluster"],
}


def sections_of(page):
    """The shell blocks under each heading that has any."""
    _, *parts = re.split(r"^## (.*)", (ROOT / f"docs/{page}.md").read_text(), flags=re.M)
    blocks = (re.findall(r"^ *```sh\n(.*?)^ *```", text, re.M | re.S) for text in parts[1::2])
    return {heading: found for heading, found in zip(parts[::2], blocks, strict=True) if found}


def steps(heading):
    (page,) = (page for page, headings in SECTIONS.items() if heading in headings)
    return [textwrap.dedent(block) for block in sections_of(page)[heading]]


def header_of(status):
    return re.search(r"^NODE .*", status, re.M)[0].split()


class Terminal:
    """The reader's bash. The first command that fails ends it, and fails the test."""

    def __init__(self, stack, home):
        node, etcd = reserve_ports(stack), reserve_ports(stack)
        self.ports = {"6379": node, "7379": node + 1000}
        self.ports |= {"2379": etcd, "2380": etcd + 1000, "26379": etcd + 2000}
        self._script = home / "step.sh"
        (home / "desk").mkdir()
        (home / "desk/lapse_0_all.deb").touch()
        env = {"PATH": f"{LAPSE.parent}:{os.environ['PATH']}", "HOME": str(home)}
        env |= {"SAMPLE": str(ROOT / "deploy/lapse.conf"), "PORT": str(node)}
        env |= {"PATIENCE_S": str(PATIENCE_S)}
        self._bash = subprocess.Popen(
            ["bash", "-e"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=home / "desk",
            env=env,
            start_new_session=True,
        )
        stack.enter_context(self._bash)
        stack.callback(self._kill)
        self.run(MACHINES.read_text())

    def run(self, *scripts):
        """Returns what they print."""
        script = "\n".join(scripts).replace("10.0.0.", "127.0.0.")
        script = re.sub(r"\b\d+\b", lambda word: str(self.ports.get(word[0], word[0])), script)
        self._script.write_text(script)
        print(f"SECONDS=0; . {self._script} </dev/null; echo DONE", file=self._bash.stdin)
        self._bash.stdin.flush()
        output = ""
        for line in self._bash.stdout:
            if line == "DONE\n":
                return output
            output += line
        pytest.fail(f"{script}\nfailed, having printed:\n{output}")

    def run_on(self, host, *scripts):
        return self.run(*(f"ssh root@{host} {shlex.quote(script)}" for script in scripts))

    def primary(self):
        return self.run("primary").strip()

    def members(self):
        return re.findall(r"^([\d.]+):", self.run("lapse member list"), re.M)

    def _kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)


@pytest.fixture
def terminal(stack, tmp_path):
    return Terminal(stack, tmp_path)


@pytest.mark.parametrize("page", SECTIONS)
def test_these_tests_know_every_section_that_has_commands(page):
    assert list(sections_of(page)) == SECTIONS[page]


def test_one_node_goes_back_to_its_backup(terminal):
    terminal.run_on(
        A, "apt install -y ./lapse.deb", "until lapse set greeting hello; do sleep 1; done"
    )
    terminal.run_on(A, *steps("Back up one node"), "lapse set greeting later")
    terminal.run_on(A, *steps("Restore one node"))
    assert terminal.run_on(A, "lapse get greeting") == '"hello"\n'


def test_a_cluster_is_set_up_changed_upgraded_and_restored(terminal):
    """One story, since each guide goes on with the cluster that the first one builds."""
    status = terminal.run(*steps("Set it up"))
    assert header_of(status) == header_of((ROOT / "docs/cluster.md").read_text())
    assert terminal.members() == [A, B, C]
    first = terminal.primary()
    terminal.run(f"until lapse --url {A}:7379 get greeting | grep hello; do sleep 1; done")
    replies = terminal.run(*steps("Connect")).split()
    assert replies == ['"hello"', first, str(terminal.ports["6379"]), "hello"]

    kill, write, revive = steps("Try a failover")
    assert '"hello"' in terminal.run("lapse wait 2 0", kill, write)
    terminal.run(f"await '^Absent: +{first}:'", revive)
    assert terminal.primary() in {A, B, C} - {first}

    name, wait = steps("Add a node")
    _, _, certify, _, install, _ = steps("Set it up")
    terminal.run(name, certify, install, wait, *steps("Move the primary"))
    assert (terminal.members(), terminal.primary()) == ([A, B, C, NEW], NEW)
    assert terminal.run("lapse set moved yes").strip() == "OK"

    terminal.run(*steps("Remove a node"))
    assert (terminal.members(), terminal.primary()) == ([A, B, C], A)
    assert terminal.run("echo $hosts").split() == [A, B, C]

    terminal.run(*steps("Back up a cluster"), "lapse set greeting later")
    upgrade = terminal.run(*steps("Upgrade"))
    assert re.findall("Installed on (.*)", upgrade) == [B, C, A]
    assert upgrade.count(" equals ") == 2
    assert terminal.run("lapse get greeting") == '"later"\n'

    assert terminal.run(*steps("Restore a cluster")).count(" equals ") == 2
    assert terminal.run("lapse mget greeting farewell") == '1) "hello"\n2) "goodbye"\n'
