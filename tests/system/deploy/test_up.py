"""deploy/up's addresses and usage. tests/client/cli_test.cc has its story."""

import re
import shutil
import socket
import subprocess

import pytest

from harness import web
from harness.paths import BUILD, ROOT
from harness.ports import reserve_ports

pytestmark = pytest.mark.release_only

UP = ROOT / "deploy/up"


def test_it_prints_the_dashboards_address_even_if_the_usual_port_is_busy(stack):
    port = reserve_ports(stack)
    stack.enter_context(socket.create_server(("127.0.0.1", port + 2000)))
    command = [UP, "--bin", BUILD / "bin", "--port", str(port)]
    up = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(up.communicate)
    stack.callback(up.terminate)
    line = next(line for line in up.stdout if "dashboard" in line)
    (http_port,) = re.findall(r"^The dashboard is at http://127.0.0.1:(\d+)/$", line)
    assert int(http_port) > port + 2000
    assert 'role="primary"' in web.get(int(http_port), "/metrics").text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--load", "--load needs --docker"),
        ("--docker --port 7000", "--port does not go with --docker"),
    ],
)
def test_bad_usage_is_named(words, cause):
    result = subprocess.run([UP, *words.split()], capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert cause in result.stderr


def test_docker_is_named_when_it_is_missing(tmp_path):
    for tool in ("bash", "dirname", "realpath"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    options = {"env": {"PATH": str(tmp_path)}, "capture_output": True, "text": True}
    result = subprocess.run([UP, "--docker"], check=False, **options)
    assert result.returncode == 1
    assert "needs Docker, which is not installed" in result.stderr
