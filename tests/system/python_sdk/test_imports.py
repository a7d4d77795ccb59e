"""The SDK's modules import one way only, so that each can be read after those that it uses."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.release_only


def imports_of(path):
    """Yields the modules named anywhere in a file. `from lapse import x` names the package."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
                if alias.asname is None:  # `import lapse.x` binds the package.
                    yield alias.name.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), "lapse")
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def import_order(package):
    """Lists the modules, each after those that it imports. Raises CycleError, naming a circle."""
    paths = {f"lapse.{path.stem}".removesuffix(".__init__"): path for path in package.glob("*.py")}
    graph = {name: paths.keys() & imports_of(path) for name, path in paths.items()}
    return list(TopologicalSorter(graph).static_order())


def test_the_modules_import_one_way_only():
    package = ROOT / "client/python/src/lapse"
    assert not list(package.glob("*/*.py")), "import_order does not read subpackages"
    assert import_order(package)[-1] == "lapse"


@pytest.mark.parametrize(
    "upward",
    [
        "from lapse._high import High",
        "from ._high import High",
        "import lapse._high as high",
        "import lapse.errors",
        "from lapse import errors",
        "from . import errors",
        "if TYPE_CHECKING:\n    from lapse._high import High",
        "def later():\n    from lapse._high import High",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, upward):
    (tmp_path / "__init__.py").write_text("from lapse._high import High")
    (tmp_path / "_high.py").write_text("from lapse._low import Low")
    (tmp_path / "_low.py").write_text("from lapse.errors import LapseError")
    (tmp_path / "errors.py").write_text("import os")
    assert import_order(tmp_path) == ["lapse.errors", "lapse._low", "lapse._high", "lapse"]

    (tmp_path / "_low.py").write_text(upward)
    with pytest.raises(CycleError, match=r"lapse\._low"):
        import_order(tmp_path)
