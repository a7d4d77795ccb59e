"""The plugin that keeps clang-tidy out of the libraries must hide none of the project's code."""

import re
import subprocess

import pytest

from harness.paths import BUILD, ROOT

pytestmark = pytest.mark.release_only

FILES = {
    "unit.cc": '#include "source.cc"\n',
    "source.cc": """
#include <library.h>
#include "header.h"
DEFINE(Made) { int InMacro = 0; return InMacro; }
namespace library { int InTheirNamespace; }
""",
    "header.h": "template <typename T> T Twice(T InTemplate) { return InTemplate * 2; }\n",
    "system/library.h": "namespace library {}\n#define DEFINE(name) int name()\n",
}


def test_findings_in_sources_headers_and_macros_are_reported(tmp_path):
    (tmp_path / "system").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    tidy = ["clang-tidy-19", f"--config-file={ROOT}/.clang-tidy"]
    tidy += [f"--load={BUILD}/tests/tidy/libtidy_scope.so", "unit.cc", "--", "-isystem", "system"]
    done = subprocess.run(tidy, cwd=tmp_path, capture_output=True, text=True, check=False)
    named = set(re.findall(r"invalid case style for [a-z ]+ '(\w+)'", done.stdout))
    assert (done.returncode, named) == (1, {"InMacro", "InTheirNamespace", "InTemplate"})
