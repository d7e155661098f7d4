"""A log as bytes: a header line, then one event a line."""

from codecs import BOM_UTF8
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from dsh_kernel import DshError
from dsh_session import FORMAT_VERSION, SessionEvent, SessionHeader, StoredLog

MAX_HEADER_BYTES = 65_536
_MARK = "dsh-python/session"


def header_line(header: SessionHeader) -> bytes:
    return to_json({"type": _MARK} | header.model_dump(exclude_none=True)) + b"\n"


def parse_header(line: bytes, path: Path) -> SessionHeader:
    try:
        match fields := from_json(line.removeprefix(BOM_UTF8)):
            case {"type": mark, "version": int(version)} if mark == _MARK:
                if version <= FORMAT_VERSION:
                    return SessionHeader.model_validate(fields)
                raise DshError(
                    "SESSION_TOO_NEW",
                    f"{path}:1: the log has format {version}, and this dsh reads up to "
                    f"{FORMAT_VERSION}. Upgrade dsh to open it.",
                )
    except ValueError:
        pass
    message = f"{path}:1: this is not the header of a dsh session. The file was left as it is."
    raise DshError("SESSION_DAMAGED", message)


def parse_log(data: bytes, path: Path) -> tuple[StoredLog, int]:
    """The log, and how many bytes of `data` it takes. A torn last record is not counted."""
    # Not splitlines: it also splits at characters that JSON strings may hold.
    lines = data.split(b"\n")
    header = parse_header(lines[0], path)
    length = len(data)
    if len(lines) > 1 and not _is_json(lines[-1]):
        length -= len(lines.pop())
    events: list[SessionEvent] = []
    for number, line in enumerate(lines[1:], 2):
        if line.isspace() or not line:
            continue
        try:
            event = SessionEvent.from_json(line)
            if event.seq != len(events):
                raise ValueError(f"event {event.seq} stands where {len(events)} should")
        except ValueError as error:
            raise _damaged(path, number, error) from None
        events.append(event)
    return StoredLog(header, events), length


def _is_json(line: bytes) -> bool:
    try:
        from_json(line)
    except ValueError:
        return False
    return True


def _damaged(path: Path, number: int, error: ValueError) -> DshError:
    why = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return DshError(
        "SESSION_DAMAGED",
        f"{path}:{number}: this line cannot be read ({why}). The file was left as it is. "
        f"Mend the line, or keep a copy and cut the file to its first {number - 1} lines.",
    )
