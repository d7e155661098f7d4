"""Code behind the scripts in this folder. It needs only the standard library."""

import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 - the user's Python starts these scripts
    raise SystemExit(
        f"dsh needs Python 3.11 or later, and {sys.executable} is {sys.version.split()[0]}. "
        "Run this again with a newer one."
    )

ROOT = Path(__file__).resolve().parents[2]
