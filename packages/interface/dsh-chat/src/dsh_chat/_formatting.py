"""Things as lines for the terminal."""

import os
from collections.abc import Sequence

from dsh_chat._style import styled
from dsh_command import Style, one_line, printable
from dsh_interactive import Status
from dsh_llm import dollars
from dsh_todo import Todo, TodoStatus
from dsh_transcript import Call, Result

_DIFF: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
_TODO: dict[TodoStatus, tuple[str, Style | None]] = {
    "pending": ("○", None),
    "in_progress": ("◐", "cyan"),
    "completed": ("✓", "dim"),
}
DEMO_HINT = "To watch dsh at work with no key, type /demo."
KEYS = (
    ("Enter", "send; during a turn, steer it"),
    ("Shift-Enter, Ctrl-J", "new line; so are Alt-Enter, and \\ before Enter"),
    ("Shift-Tab", "turn plan mode on or off"),
    ("Ctrl-G", "write the message in your editor"),
    ("!COMMAND", "run it in the sandbox; the agent sees its output"),
    ("Tab", "complete a /command, a skill or an @file"),
    ("↑ ↓, Ctrl-R", "go through, or search, earlier messages"),
    ("Esc", "interrupt; the session is kept"),
    ("Ctrl-O", "unfold the latest reasoning or result, then the one before"),
    ("Ctrl-C", "interrupt, or clear the message, or leave if pressed twice"),
    ("Ctrl-D", "leave"),
)
_OUTPUT_ROWS, _DIFF_ROWS, _PROMPT_ROWS = 4, 40, 12


def clipped(text: str, width: int) -> str:
    line = printable(text[: width + 1].rpartition("\r")[2] or text[:width]).expandtabs(4)
    return line if len(line) <= width else line[: width - 1] + "…"


def short_path(path: str | None) -> str:
    home = os.path.expanduser("~") + os.sep
    return f"~{os.sep}{path[len(home) :]}" if path and path.startswith(home) else path or "."


def folded(count: int) -> list[str]:
    return [styled(f"  … {count:,} more (Ctrl-O unfolds)", "dim")] if count > 0 else []


def prompt_lines(text: str) -> list[str]:
    shown = text[:2000].split("\n")[:_PROMPT_ROWS]
    lines = [styled("  " if i else "> ", "cyan") + styled(x, "bold") for i, x in enumerate(shown)]
    if rest := len(text) - len("\n".join(shown)):
        lines.append(styled(f"  … and {rest:,} more characters", "dim"))
    return lines


def diff_lines(lines: Sequence[str]) -> list[str]:
    return [
        "  " + styled(line.removesuffix("\r"), _diff_style(line)).replace("\t", "    ")
        for line in lines
    ]


def _diff_style(line: str) -> Style | None:
    return "bold" if line.startswith(("diff ", "--- ", "+++ ")) else _DIFF.get(line[:1])


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(["", styled(name.ljust(widths[0]), "cyan"), *map(styled, padded)]).rstrip()
        for name, *cells in rows
        for padded in [map(str.ljust, cells, widths[1:])]
    ]


def todo_lines(todos: Sequence[Todo], width: int) -> list[str]:
    marked = ((*_TODO[todo.status], one_line(todo.content, width - 4)) for todo in todos)
    return [styled(f"  {mark} {text}", style) for mark, style, text in marked]


def call_line(call: Call, width: int, mark: Style) -> str:
    name = one_line(call.name, 40)
    gist = one_line(call.gist, max(width - len(name) - 3, 10))
    return f"{styled('●', mark)} {styled(name, 'bold')} {gist}"


def output_lines(text: str, width: int) -> list[str]:
    """The end of a command's output."""
    rows = [row for row in text[-4000:].replace("\r\n", "\n").split("\n") if row.strip()]
    return [styled(f"  │ {clipped(row, width - 4)}", "dim") for row in rows[-_OUTPUT_ROWS:]]


def result_lines(call: Call, result: Result, width: int) -> list[str]:
    text = result.message.text.rstrip()
    count = text.count("\n") + 1
    if result.error and not call.traits.interpreter:  # A program's error follows its output.
        body = [styled(f"  {one_line(text, 3 * width)}", "red")]
    elif diff := result.diff:
        rows = diff.rstrip("\n").split("\n")[2 if diff.startswith("--- ") else 0 :]
        body = diff_lines([clipped(row.removesuffix("\r"), 3 * width) for row in rows[:_DIFF_ROWS]])
        body += folded(len(rows) - _DIFF_ROWS)
    elif count <= 1 or result.is_output:
        shown = output_lines(text, width)
        body = [*folded(sum(bool(row.strip()) for row in text.split("\n")) - len(shown)), *shown]
    else:
        body = [styled(f"  │ {count:,} lines", "dim")]
    return [call_line(call, width, "red" if result.failed else "green"), *body]


def status_line(status: Status, width: int) -> str:
    """What does not fit is taken from the model's name, never from the permission mode."""
    facts = [status.world, status.permission]
    if use := status.context:
        share = f"{use.tokens / use.window:.0%}" if use.window else f"{use.tokens:,}"
        facts.append(f"context {share}")
    if status.cost is not None:
        facts.append(dollars(status.cost))
    elif tokens := status.usage.total_tokens:
        facts.append(f"{tokens:,} tokens")
    room = width - len(" · ".join(facts)) - 5
    model = status.model if len(status.model) <= room else status.model.partition("/")[2]
    if room > 3:
        facts.insert(0, one_line(model, room))
    exposed = ("unconfined", "danger-full-access")
    painted = (styled(fact, "yellow" if fact in exposed else "dim") for fact in facts)
    return "  " + styled(" · ", "dim").join(painted)
