"""The tests of the Python SDK, which they import from the checkout."""

import subprocess
import sys

from harness.paths import ROOT

subprocess.run([sys.executable, ROOT / "client/python/hatch_build.py"], check=True)
