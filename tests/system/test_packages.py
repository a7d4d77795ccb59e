"""Each way of docs/install.md, with that page's own snippets, outside the checkout."""

import configparser
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import throwaway_root
from harness.paths import BUILD, LAPSE, ROOT
from harness.waiting import PATIENCE_S, wait_until

# They compile, which a loaded machine makes slow. On one worker the packages are made only once.
pytestmark = [
    pytest.mark.release_only,
    pytest.mark.timeout(1800),
    pytest.mark.xdist_group("packages"),
]

UNIT = "usr/lib/systemd/system/lapse.service"
SERVER_DEPENDENCIES = (
    r"^\w*(?:cli11|edit_|grpc_proto|gtest|hiredis|httplib|isal|jemalloc|lua_|nlohmann|prometheus"
    r"|spdlog|xxhash)"
)

# The example once more, with its main() and every object of the SDK in a shared library.
SHARED_LIBRARY = """
add_library(shared SHARED example.cc)
target_link_libraries(shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,Lapse::client>)
target_link_options(shared PRIVATE LINKER:--no-undefined)
file(WRITE ${CMAKE_BINARY_DIR}/empty.cc "")
add_executable(shared_example ${CMAKE_BINARY_DIR}/empty.cc)
target_link_libraries(shared_example PRIVATE shared)
"""


def run(*command, check=True, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result.stdout


def snippet(page, language, holding=""):
    blocks = re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    return next(block for block in blocks if holding in block)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def build_example(project, cmake_lists, *flags):
    project.mkdir(exist_ok=True)
    (project / "CMakeLists.txt").write_text(cmake_lists)
    (project / "example.cc").write_text(snippet("docs/cpp-sdk.md", "cpp"))
    build = project / "build"
    run(
        "cmake",
        "-GNinja",
        "-S",
        project,
        "-B",
        build,
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
        *flags,
    )
    # With paths relative to the project, the next run finds its objects in ccache.
    run("ninja", "-C", build, "-j2", env=os.environ | {"CCACHE_BASEDIR": str(project)})
    return build


def owners_of(*files):
    return set(re.findall(r"^([^:\s,]+)", run("dpkg", "--search", *files, check=False), re.M))


def assert_needs_only(build, packages):
    """Every header, library and CMake file that `build` read comes with `packages`."""
    text = run("ninja", "-C", build, "-t", "deps") + (build / "build.ninja").read_text()
    paths = set(re.findall(r"/usr/(?:include|lib|share)/[^\s;]+", text))
    used = owners_of(*(os.path.normpath(path) for path in paths if Path(path).is_file()))
    weak = ["recommends", "suggests", "conflicts", "breaks", "replaces", "enhances"]
    pulled_in = run("apt-cache", "depends", "--recurse", *(f"--no-{w}" for w in weak), *packages)
    assert "libgrpc-dev" in used
    assert used - set(pulled_in.splitlines()) == set()
    # A search that must succeed needs its package too, though nothing of it is read.
    searched = (build / "CMakeCache.txt").read_text()
    assert not re.findall(SERVER_DEPENDENCIES, searched, re.I | re.M)


def packages_for_the_sdk():
    return snippet("docs/install.md", "sh", "libgrpc++-dev").partition("apt install")[2].split()


@pytest.fixture
def assert_works(new_node):
    """Runs a build of the example against a new cluster."""

    def check(example):
        primary = new_node().start()
        replica = new_node().follow(primary)
        assert run(example, primary.url, timeout=PATIENCE_S)
        replica.catch_up(primary)
        assert replica.run("DBSIZE") > 0

    return check


@pytest.fixture
def prefix(tmp_path):
    """Installed, and then moved."""
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "my prefix")


def test_an_install_holds_what_the_manual_lists(prefix):
    headers, protos = ROOT / "client/cpp/include/lapse", ROOT / "proto/lapse"
    assert files_under(prefix / "include/lapse") == files_under(headers) | files_under(protos)
    assert files_under(prefix / "bin") == {"lapse", "lapsed"}
    assert {path.name for path in prefix.iterdir()} == {"bin", "include", "lib", "share"}
    assert {
        name: (prefix / "share" / name).read_text() for name in files_under(prefix / "share")
    } == {
        "lapse/lapse.conf": (ROOT / "deploy/lapse.conf").read_text(),
        "bash-completion/completions/lapse": run(LAPSE, "completion", "bash"),
        "fish/vendor_completions.d/lapse.fish": run(LAPSE, "completion", "fish"),
        "zsh/site-functions/_lapse": run(LAPSE, "completion", "zsh"),
    }
    for path in prefix.rglob("*.cmake"):
        assert str(ROOT) not in path.read_text()


def test_the_installed_programs_run_from_their_prefix(prefix, new_node, monkeypatch):
    monkeypatch.setattr("harness.node.LAPSED", prefix / "bin/lapsed")
    node = new_node().start()
    run(prefix / "bin/lapse", "--url", node.url, "set", "greeting", "hello")
    assert node.run("GET", "greeting") == b"hello"
    assert Path(f"/proc/{node.process.pid}/exe").readlink() == prefix / "bin/lapsed"


def test_find_package_builds_the_example_also_into_a_shared_library(prefix, tmp_path, assert_works):
    cmake_lists = snippet("docs/install.md", "cmake", "find_package") + SHARED_LIBRARY
    build = build_example(tmp_path / "project", cmake_lists, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"Lapse_DIR:PATH={prefix}/" in (build / "CMakeCache.txt").read_text()
    assert_works(build / "example")
    assert_works(build / "shared_example")
    assert_needs_only(build, packages_for_the_sdk())


def test_fetch_content_builds_the_sdk_alone_and_leaves_the_project_as_it_is(tmp_path, assert_works):
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns("build", ".*", "__pycache__"))
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=The working tree")

    cmake_lists = snippet("docs/install.md", "cmake", "FetchContent") + SHARED_LIBRARY
    build = build_example(tmp_path / "project", cmake_lists, f"-DLAPSE_REPOSITORY={repository}")
    assert_works(build / "example")
    assert_works(build / "shared_example")
    assert_needs_only(build, packages_for_the_sdk())

    commands = json.loads(run("ninja", "-C", build, "-t", "compdb"))
    compiles = {each["output"]: each["command"].split() for each in commands}
    compiles = {output: words for output, words in compiles.items() if output.endswith(".o")}
    assert {re.search(r"(\w+)\.dir/", output)[1] for output in compiles} == {
        *("example", "shared", "shared_example"),
        *("lapse_client", "lapse_client_cpp_rpc"),
        *("lapse_common", "lapse_messages", "lapse_services"),
    }
    flags = {word for words in compiles.values() for word in words}
    assert not [flag for flag in flags if re.match("-O|-W(?!no-)", flag)]
    own = compiles["CMakeFiles/example.dir/example.cc.o"]
    assert [word for word in own if re.match("-[DIWf]", word)] == [
        f"-I{build}/_deps/lapse-src/client/cpp/include"
    ]
    for name in ["bin", "compile_commands.json", "CPackConfig.cmake", "CTestTestfile.cmake"]:
        assert not (build / name).exists()
        assert not (build / "_deps/lapse-build" / name).exists()
    run("cmake", "--install", build, "--prefix", tmp_path / "installed")
    assert not (tmp_path / "installed").exists()

    run("cmake", build, "-DLAPSE_INSTALL=ON")
    run("cmake", "--install", build, "--prefix", tmp_path / "installed")
    assert {path.name for path in (tmp_path / "installed").iterdir()} == {"include", "lib"}
    assert (tmp_path / "installed/lib/cmake/Lapse/LapseConfig.cmake").exists()


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("debs")
    run("cpack", "--preset", "deb", "-B", directory, cwd=ROOT, umask=0o077)
    return {path.name.partition("_")[0]: path for path in directory.glob("*.deb")}


@pytest.fixture
def unpacked(debs, tmp_path):
    for deb in debs.values():
        run("dpkg-deb", "--extract", deb, tmp_path / "unpacked")
    return tmp_path / "unpacked"


def depends_of(deb):
    return re.findall(r"(?:^|[,|] )([^\s,]+)", run("dpkg-deb", "--field", deb, "Depends"))


def test_the_debs_depend_on_each_library_that_their_programs_load(debs, unpacked):
    assert debs.keys() == {"lapse", "lapse-cli", "liblapse-dev"}
    for package, program in [("lapse", "lapsed"), ("lapse-cli", "lapse")]:
        headers = run("objdump", "--private-headers", unpacked / "usr/bin" / program)
        libraries = re.findall(r"NEEDED +(\S+)", headers)
        assert libraries
        for library in libraries:
            owners = owners_of(f"*/{library}")
            aliases = run("dpkg-query", "--show", "--showformat=${Provides} ", *owners).split()
            assert {*owners, *aliases} & set(depends_of(debs[package])), library
        assert "RUNPATH" not in headers


def test_the_debs_hold_only_roots_files_and_none_under_usr_local(debs):
    for deb in debs.values():
        for line in run("dpkg-deb", "--contents", deb).splitlines():
            assert re.match(r"([d-]rwxr-xr-x|-rw-r--r--) root/root .* \./(etc|usr)/(?!local)", line)
    assert "/usr/share/zsh/vendor-completions/_lapse" in run("dpkg-deb", "-c", debs["lapse-cli"])


def test_the_dev_package_and_its_depends_build_the_example(debs, unpacked, tmp_path, assert_works):
    cmake_lists = snippet("docs/install.md", "cmake", "find_package")
    build = build_example(tmp_path / "project", cmake_lists, f"-DCMAKE_PREFIX_PATH={unpacked}/usr")
    assert_works(build / "example")
    assert_needs_only(build, ["cmake", "g++", *depends_of(debs["liblapse-dev"])])


def test_systemd_finds_the_unit_sound_and_confined(unpacked):
    drop_in = unpacked / f"{UNIT}.d/override.conf"
    drop_in.parent.mkdir()
    drop_in.write_text(snippet("docs/install.md", "ini"))
    # It only warns of a line that it does not understand.
    verify = ["systemd-analyze", "verify", f"--root={unpacked}", "--recursive-errors=no"]
    shutil.copy("/lib/systemd/system/sysinit.target", (unpacked / UNIT).parent)
    result = subprocess.run([*verify, "lapse.service"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    # In tenths, on a scale from 0 to 10. A unit with no confinement gets 9.6.
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unpacked / UNIT)


@pytest.fixture
def machine(debs, stack, tmp_path):
    if not throwaway_root.is_possible():
        pytest.skip("it takes root to install a package in a namespace")
    machine = throwaway_root.ThrowawayRoot(stack, tmp_path / "machine", debs["lapse"].parent)
    machine.run("dpkg --purge lapse")
    return machine


def serve(machine, script, cli="redis-cli"):
    """Runs `script` while the node runs as its unit says."""
    unit = configparser.ConfigParser()
    unit.read_string(machine.run(f"cat /{UNIT}"))
    start = """cd {WorkingDirectory}; umask {UMask}
        exec setpriv --reuid {User} --regid {Group} --clear-groups {ExecStart}"""
    node = subprocess.Popen(machine.command(start.format_map(unit["Service"])))
    wait_until(lambda: machine.succeeds(f"{cli} ping | grep PONG") or node.poll() is not None)
    output = machine.run(script)
    machine.run(f"{cli} shutdown")
    assert node.wait(PATIENCE_S) == 0
    return output


def test_data_and_config_outlive_an_upgrade_and_a_removal_but_not_a_purge(machine):
    install = "dpkg --install /mnt/*.deb"
    access = "stat --format '%U:%G %a' /var/lib/lapse /etc/lapse /etc/lapse/lapse.conf"
    private = ["lapse:lapse 750", "root:lapse 770", "lapse:lapse 640"]
    is_enabled = "test -L /etc/systemd/system/multi-user.target.wants/lapse.service"
    read_back = "redis-cli get greeting; redis-cli config get hz"

    machine.run(install)
    assert machine.run(access).splitlines() == private
    assert machine.succeeds(is_enabled)
    serve(machine, "lapse set greeting hello; lapse config set hz 42; lapse config rewrite")

    # For dpkg and the scripts, the same version again is an upgrade.
    machine.run(f"systemctl disable lapse; {install}")
    assert not machine.succeeds(is_enabled)
    assert serve(machine, read_back).split() == ["hello", "hz", "42"]

    machine.run("dpkg --remove lapse")
    assert not machine.succeeds("command -v lapsed")
    machine.run(install)
    assert machine.run(access).splitlines() == private
    assert serve(machine, read_back).split() == ["hello", "hz", "42"]

    machine.run("systemctl enable lapse; dpkg --purge lapse lapse-cli liblapse-dev")
    assert machine.run("find /etc /var/lib/dpkg /var/lib/systemd -name 'lapse*'") == ""
    assert not machine.succeeds("test -e /var/lib/lapse || dpkg-statoverride --list '*lapse*'")


def test_the_service_takes_a_password_and_certificates_from_its_directory(machine, authority):
    machine.run("dpkg --install /mnt/*.deb")
    files = {path.name: path.read_text() for path in (authority.ca, authority.cert, authority.key)}
    for name, text in (files | {"password": "sesame"}).items():
        machine.run(f"echo '{text}' >/run/new; install -g lapse -m 640 /run/new /etc/lapse/{name}")
    lines = snippet("docs/security.md", "", "requirepass-file")
    machine.run(f"echo '{lines}' >>/etc/lapse/lapse.conf")

    stranger = "cd /etc/lapse; redis-cli --tls --cacert ca.crt --cert node.crt --key node.key"
    cli = f"{stranger} --no-auth-warning --pass sesame"
    replies = serve(machine, f"{cli} config rewrite; {stranger} dbsize", cli)
    assert replies.startswith("OK\nNOAUTH")
    assert not machine.succeeds("runuser -u nobody cat /etc/lapse/lapse.conf")
    assert machine.succeeds("runuser -u lapse cat /etc/lapse/lapse.conf")


def test_where_systemd_runs_the_scripts_restart_and_stop_the_service(machine):
    # The stand-in fails each start, as when Redis has the port.
    machine.run("""
        mkdir -p /run/systemd/system
        rm -f /usr/sbin/policy-rc.d
        cat >/usr/local/bin/systemctl <<'END'
#!/bin/sh
case $* in
  *restart*) echo restart >>/run/calls; exit 1 ;;
  *stop*) echo stop >>/run/calls ;;
  *daemon-reload*) echo reload >>/run/calls ;;
  *) SYSTEMD_OFFLINE=1 exec /bin/systemctl "$@" ;;
esac
END
        chmod +x /usr/local/bin/systemctl""")

    def calls_during(script):
        machine.run(f": >/run/calls; {script}")
        return machine.run("cat /run/calls").split()

    first = calls_during("dpkg --install /mnt/*.deb")
    upgrade = calls_during("dpkg --install /mnt/*.deb")
    assert first[-2:] == upgrade[-2:] == ["reload", "restart"]
    assert "stop" not in upgrade
    assert calls_during("dpkg --remove lapse") == ["stop", "reload"]
