"""From stored lines back to values. `source` names the log in errors."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from pydantic import ValidationError
from pydantic_core import from_json

from dsh_kernel import DshError
from dsh_session._event_log import EventLog
from dsh_session._events import FORMAT_VERSION, HEADER_TYPE, SessionEvent, SessionHeader

TITLE_BYTES = 16_384
"""How much of a log's beginning is enough for its header and its title."""


def read_header(line: bytes, source: str, *, allow_newer: bool = False) -> SessionHeader:
    """Raises `SESSION_DAMAGED` or `SESSION_TOO_NEW`."""
    with suppress(ValueError):
        match fields := from_json(line):
            case {"type": kind, "version": int(version)} if kind == HEADER_TYPE:
                if allow_newer or version <= FORMAT_VERSION:
                    return SessionHeader.model_validate(fields)
                raise DshError(
                    "SESSION_TOO_NEW",
                    f"{source}:1: the log has format {version}, and this dsh reads up to "
                    f"{FORMAT_VERSION}. Upgrade dsh to open it.",
                )
    raise DshError(
        "SESSION_DAMAGED",
        f"{source}:1: this is not the header of a dsh session. The log was left as it is. "
        "If it is one, put the first line of another session's log in this line's place.",
    )


def read_events(lines: Iterable[bytes], source: str, remedy: str) -> list[SessionEvent]:
    """The lines after the header. `remedy` may use `{lines}` and `{events}`, the sound ones."""
    return [event for event, _ in _parsed(lines, source, remedy)]


def read_event_log(lines: Iterable[bytes], source: str, remedy: str) -> EventLog:
    """The same for `SessionPersistence.load`, without ever having the whole log in memory."""
    log = EventLog()
    for event, line in _parsed(lines, source, remedy):
        log.add(event, line)
    return log


def _parsed(
    lines: Iterable[bytes], source: str, remedy: str
) -> Iterator[tuple[SessionEvent, bytes]]:
    count = 0
    for number, line in enumerate(lines, 2):
        if not line or line.isspace():
            continue
        try:
            event = SessionEvent.from_json(line)
            if event.seq != count:
                raise ValueError(f"event {event.seq} stands where {count} should")
        except ValueError as error:
            raise DshError(
                "SESSION_DAMAGED",
                f"{source}:{number}: this line cannot be read ({_why(error)}). The log was left "
                f"as it is. {remedy.format(lines=number - 1, events=count)}",
            ) from None
        count += 1
        yield event, line


def read_title(lines: Iterable[bytes]) -> str:
    """How the first prompt begins, from a log's first events. They may be cut short."""
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):
            event = from_json(line, allow_partial="trailing-strings")
            if event["type"] in ("agent/inbox/spliced", "user/message"):
                data = event["data"]
                message = data["inserted"][0] if "inserted" in data else data
                if "source" not in message or message["source"]["kind"] == "user":
                    blocks = message["content"]
                    image = "(image)" if any("attachment" in each for each in blocks) else ""
                    text = next((each["text"] for each in blocks if "text" in each), image)
                    return " ".join(str(text)[:1000].split())[:200]
    return ""


def _why(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return str(error).replace("at line 1 column", "at column")
