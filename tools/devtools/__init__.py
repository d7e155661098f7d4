"""Code behind the scripts in this folder. It needs only the standard library."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

if sys.version_info < (3, 11):  # noqa: UP036 - the user's Python starts these scripts
    from devtools.uv import start_again_under_a_newer_python

    start_again_under_a_newer_python()
