"""Turns a stored session into Markdown, JSON lines, one HTML page or an ATIF trajectory.

Whatever a model, a tool or a user wrote stays text: it can add no markup, and load nothing.
"""

import os
import re
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path

from dsh_kernel import DshError
from dsh_session import StoredLog
from dsh_session_export._atif import to_atif
from dsh_session_export._gathering import read_logs, save_images, subagent_logs
from dsh_session_export._transcript import Entry, Kind, transcript

__all__ = [
    "FORMATS",
    "Entry",
    "Kind",
    "format_for",
    "read_logs",
    "save_images",
    "subagent_logs",
    "to_atif",
    "to_html",
    "to_jsonl",
    "to_markdown",
    "transcript",
    "write_new",
]

_PAGE = """\
<!doctype html>
<html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }}
body {{ max-width: 56rem; margin: 2rem auto; padding: 0 1rem }}
details {{ margin: .6rem 0; padding-left: .8rem; border-left: 3px solid #8886 }}
summary {{ cursor: pointer; font-weight: 600 }}
pre {{ margin: .3rem 0; white-space: pre-wrap; overflow-wrap: anywhere }}
.user {{ border-color: #38d }} .assistant {{ border-color: #3a6 }} .note {{ border-color: #d83 }}
.user pre, .assistant pre {{ font: inherit }}
</style>
<h1>{title}</h1>
{body}
</html>
"""
_FOLDED = ("context", "reasoning", "result")
_SUFFIXES = {".jsonl": "jsonl", ".html": "html", ".htm": "html"}


def format_for(path: Path) -> str | None:
    """The key of `FORMATS` that a file's name asks for."""
    return _SUFFIXES.get(path.suffix.lower())


def write_new(path: Path, text: str) -> None:
    """Owner-only, and never over another file. Raises `INVALID_OUTPUT`."""
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}. Name another file."
        raise DshError("INVALID_OUTPUT", message) from None


def to_jsonl(log: StoredLog) -> str:
    """The log as the default provider stores it, whichever provider it came from."""
    return b"\n".join([log.header.to_json(), *(e.to_json() for e in log.events), b""]).decode()


def to_markdown(log: StoredLog) -> str:
    blocks = [f"# Session {_inline(log.header.id)}"]
    for kind, label, text in transcript(log):
        blocks.append(f"{'##' if kind == 'turn' else '###'} {_inline(label)}")
        if text:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            ending = "" if text.endswith("\n") else "\n"
            blocks.append(f"{fence}text\n{text}{ending}{fence}")
    return "\n\n".join(blocks) + "\n"


def to_html(log: StoredLog) -> str:
    body = "\n".join(map(_element, transcript(log)))
    return _PAGE.format(title=escape(f"Session {log.header.id}"), body=body)


def _inline(label: str) -> str:
    return re.sub(r"[^\w ,-]|_", _escaped, " ".join(label.split()))


def _escaped(found: re.Match[str]) -> str:
    return f"\\{found[0]}" if "!" <= found[0] <= "~" else found[0]


def _element(entry: Entry) -> str:
    if entry.kind == "turn":
        return f"<h2>{escape(entry.label)}</h2>"
    state = "" if entry.kind in _FOLDED else " open"
    return (
        f'<details class="{entry.kind}"{state}><summary>{escape(entry.label)}</summary>'
        f"<pre>\n{escape(entry.text)}</pre></details>"
    )


FORMATS: Mapping[str, Callable[[StoredLog], str]] = {
    "markdown": to_markdown,
    "jsonl": to_jsonl,
    "html": to_html,
    "atif": to_atif,
}
