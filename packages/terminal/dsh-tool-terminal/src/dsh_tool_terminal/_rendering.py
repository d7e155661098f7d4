"""A terminal, as a model reads it."""

from collections.abc import Sequence

from dsh_terminal import Pause, TerminalSession

MAX_CHARACTERS = 60_000


def news(session: TerminalSession) -> str:
    """What is new, and the screen too while a program draws on it."""
    lines = bounded(session.unread())
    return "\n".join(filter(None, [lines, screen(session) if session.full_screen else ""]))


def screen(session: TerminalSession) -> str:
    lines, (row, column) = session.screen()
    return f"[screen: cursor at row {row}, column {column}]\n{bounded(lines)}"


def bounded(lines: Sequence[str]) -> str:
    text, half = "\n".join(lines).rstrip(), MAX_CHARACTERS // 2
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[:half]}\n[output truncated; terminal_read gives the rest]\n{text[-half:]}"


def waited(pause: Pause) -> str:
    return f"wait: {pause.reason}" + (f", exit code: {pause.code}" if pause.code else "")


def state(session: TerminalSession) -> str:
    if (ended := session.exit) is None:
        return "running"
    return f"exited signal={ended.signal}" if ended.signal else f"exited code={ended.code}"
