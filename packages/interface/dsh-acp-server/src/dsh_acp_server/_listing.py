"""Past sessions, a page at a time."""

from datetime import UTC, datetime

from acp import schema

from dsh_command import one_line
from dsh_session import LogSummary, SessionPersistence
from dsh_stdio_server import invalid

PAGE_SIZE = 100


async def page_of(
    logs: SessionPersistence, cwd: str | None, cursor: str | None
) -> schema.ListSessionsResponse:
    """The cursor names the last session shown, so that new ones do not shift the pages."""
    after = _parse_cursor(cursor) if cursor else None
    wanted = [
        summary
        for summary in sorted(await logs.list(), key=_position, reverse=True)
        if summary.header.cwd
        and cwd in (None, summary.header.cwd)
        and not summary.header.delegation_depth
        and (after is None or _position(summary) < after)
    ]
    sessions = [_described(summary) for summary in wanted[:PAGE_SIZE]]
    more = "{}:{}".format(*_position(wanted[PAGE_SIZE - 1])) if wanted[PAGE_SIZE:] else None
    return schema.ListSessionsResponse(sessions=sessions, next_cursor=more)


def _described(summary: LogSummary) -> schema.SessionInfo:
    return schema.SessionInfo(
        session_id=summary.header.id,
        cwd=summary.header.cwd or "",
        title=one_line(summary.title, 80) or None,
        updated_at=datetime.fromtimestamp(summary.updated_at / 1000, UTC).isoformat(),
    )


def _position(summary: LogSummary) -> tuple[int, str]:
    return summary.updated_at, summary.header.id


def _parse_cursor(cursor: str) -> tuple[int, str]:
    time, _, session_id = cursor.partition(":")
    try:
        return int(time), session_id
    except ValueError:
        raise invalid("That cursor did not come from session/list.") from None
