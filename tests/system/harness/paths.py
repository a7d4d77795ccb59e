"""Where the checkout and the programs under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build" / os.environ.get("LAPSE_PRESET", "release")
LAPSED = BUILD / "bin" / "lapsed"
LAPSE = BUILD / "bin" / "lapse"
