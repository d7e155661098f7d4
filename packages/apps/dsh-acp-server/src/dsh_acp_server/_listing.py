"""Past sessions, a page at a time."""

from contextlib import suppress
from datetime import UTC, datetime

from acp import schema

from dsh_command import one_line
from dsh_kernel import DshError
from dsh_session import LogSummary, SessionPersistence, UserMessage
from dsh_stdio_server import invalid

PAGE_SIZE = 100


class Listing:
    def __init__(self) -> None:
        self._titles: dict[str, str] = {}

    async def page(
        self, logs: SessionPersistence, cwd: str | None, cursor: str | None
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
        sessions = [await self._describe(logs, summary) for summary in wanted[:PAGE_SIZE]]
        more = "{}:{}".format(*_position(wanted[PAGE_SIZE - 1])) if wanted[PAGE_SIZE:] else None
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=more)

    async def _describe(self, logs: SessionPersistence, summary: LogSummary) -> schema.SessionInfo:
        header = summary.header
        if header.id not in self._titles:
            with suppress(
                DshError
            ):  # A damaged log is still listed. Loading it says what is wrong.
                for event in (await logs.inspect(header.id)).events:
                    record = event.record
                    if isinstance(record, UserMessage) and record.message.source.kind == "user":
                        self._titles[header.id] = one_line(record.message.text, 80)
                        break
        return schema.SessionInfo(
            session_id=header.id,
            cwd=header.cwd or "",
            title=self._titles.get(header.id),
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
