"""What it takes to build deploy/Dockerfile with no registry, and without compiling Lapse again.

The images named here outlive the tests, as a cache. Each has LABEL, as has all that is built on it.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.paths import BUILD, ROOT

LABEL = "lapse-test"
DEBIAN = "lapse-test-debian"
BASE = "lapse-test-base"
TOOLCHAIN = "lapse-test-toolchain"
BUILD_STAGE = "lapse-test-build-stage"
LAPSE = "lapse-test-lapse"
PROMETHEUS = "lapse-test-prometheus"
GRAFANA_STAND_IN = "lapse-test-grafana-stand-in"

# common/ is not among them, so that the image's own compiler is seen to work.
LENT_LAYERS = ("client", "node", "proto", "replication", "storage")

# It takes the place of ccache, which would miss whenever this machine has another version of a
# header than the image. An object that is not there fails the build, rather than making it slow.
OBJECT_LENDER = f"""#!/bin/sh
for word; do
  case "$previous ${{word%%/*}}" in
    {" | ".join(f"'-o {layer}'" for layer in LENT_LAYERS)}) exec cp "/src/lent/$word" "$word" ;;
  esac
  previous=$word
done
exec "$@"
"""

# Apart from the lender, these are the settings that make debian:12-slim quick and small.
BASE_RECIPE = f"""
FROM {DEBIAN}
COPY ccache /usr/local/bin/
RUN printf '%s\\n' force-unsafe-io 'path-exclude /usr/share/doc/*' \\
        'path-exclude /usr/share/man/*' 'path-exclude /usr/share/locale/*' \\
        >/etc/dpkg/dpkg.cfg.d/slim \\
    && printf '%s\\n' 'Acquire::Languages "none";' 'Dir::Cache::pkgcache "";' \\
        'Dir::Cache::srcpkgcache "";' 'APT::Keep-Downloaded-Packages "false";' \\
        >/etc/apt/apt.conf.d/slim
"""

# Debian's program, with the user, paths and arguments of prom/prometheus.
PROMETHEUS_RECIPE = f"""
FROM {BASE}
RUN install -d -o nobody /prometheus
COPY prometheus /usr/bin/
USER nobody
WORKDIR /prometheus
ENTRYPOINT ["prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
"""

# It has only Grafana's user, to show what that user can read and reach.
GRAFANA_RECIPE = f"""
FROM {BASE}
USER 472
STOPSIGNAL KILL
CMD ["sleep", "infinity"]
"""


def docker(*words: str | Path) -> str:
    result = subprocess.run(["docker", *words], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"docker {words} failed: {result.stdout[-3000:]}{result.stderr}")
    return result.stdout.strip()


def docker_obstacle() -> str | None:
    """Why containers cannot run here, if they cannot."""
    if not shutil.which("docker"):
        return "Docker is not installed"
    if subprocess.run(["docker", "version"], capture_output=True, check=False).returncode != 0:
        return "Docker does not answer"
    return None


def obstacle() -> str | None:
    """Why images cannot be built here, if they cannot."""
    if reason := docker_obstacle():
        return reason
    if os.geteuid() != 0 and not docker("images", "--quiet", DEBIAN):
        return "debootstrap needs root"
    return None


def import_debian() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
        # In a namespace, so that none of its mounts can be left inside what is then deleted.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", str(root)]
        subprocess.run(command, check=True)
        unneeded = ["var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"]
        excludes = [f"--exclude=./{path}/*" for path in unneeded]
        subprocess.run(["tar", "-C", root, *excludes, "-cf", archive, "."], check=True)
        docker("import", "--change", f"LABEL {LABEL}=yes", archive, DEBIAN)


def build(name: str, recipe: str, **files: bytes) -> None:
    with tempfile.TemporaryDirectory() as context:
        for file, content in {"Dockerfile": recipe.encode(), **files}.items():
            Path(context, file).write_bytes(content)
            Path(context, file).chmod(0o755)
        docker("build", "--force-rm", "--tag", name, context)


def lent_objects() -> list[Path]:
    """Ninja is asked, since a build directory also keeps the objects of earlier builds."""
    command = ["ninja", "-C", str(BUILD), "-t", "inputs", "lapsed", "lapse"]
    paths = map(Path, subprocess.check_output(command, text=True).splitlines())
    return [path for path in paths if path.suffix == ".o" and path.parts[0] in LENT_LAYERS]


def prepare(checkout: Path) -> None:
    """Makes every image but LAPSE, and at `checkout` a copy of the sources to make that from."""
    if not docker("images", "--quiet", DEBIAN):
        import_debian()
    build(BASE, BASE_RECIPE, ccache=OBJECT_LENDER.encode())
    build(PROMETHEUS, PROMETHEUS_RECIPE, prometheus=Path("/usr/bin/prometheus").read_bytes())
    build(GRAFANA_STAND_IN, GRAFANA_RECIPE)

    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns("build", ".git", "__pycache__"))
    for path in lent_objects():
        (checkout / "lent" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / path, checkout / "lent" / path)

    # The names keep these slow stages from `prune`.
    for target, name in ("toolchain", TOOLCHAIN), ("build", BUILD_STAGE):
        stage = ["--build-arg", f"BASE={BASE}", "--target", target, "--tag", name]
        docker("build", "--force-rm", *stage, "--file", checkout / "deploy/Dockerfile", checkout)


def prune() -> None:
    """Removes the tests' layers that no named image needs."""
    docker("image", "prune", "--force", "--filter", f"label={LABEL}")
