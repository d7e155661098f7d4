"""Outside text gets to the terminal only through `styled`."""

import sys

from dsh_command import Style, paint, printable


def styled(text: str, style: Style | None = None) -> str:
    return paint(printable(text), style, sys.stdout) if text else ""
