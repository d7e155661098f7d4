"""Reads the other harness's notifications until its session rests."""

from pydantic import JsonValue

from dsh_llm import Usage
from dsh_session import SessionHeader
from dsh_subagent import StopReason
from dsh_subagent_external import Run, text_of, usage_of


class Follower:
    def __init__(self, run: Run) -> None:
        self.session_id = SessionHeader().id
        self._run = run
        self._began = False
        self._reason: JsonValue = None

    async def hear(self, method: str, params: JsonValue) -> None:
        if not (isinstance(params, dict) and params.get("sessionId") == self.session_id):
            return
        match method, params:
            case "session.event", {"event": {"type": str(kind), "data": dict(data)}}:
                self._note(kind, data)
            case "session.status", {"status": "running"}:
                self._began = True
            case "session.status", {"status": "idle"} if self._began:
                self._run.finish(*_explain(self._reason))

    def _note(self, kind: str, data: dict[str, JsonValue]) -> None:
        run = self._run
        match kind, data:
            case "assistant/message", {"message": {"content": content}}:
                run.output = text_of(content) or run.output
            case "turn/end", {"reason": reason}:
                self._began, self._reason = True, reason
        keys = {name: field.alias or name for name, field in Usage.model_fields.items()}
        billed = kind in ("assistant/message", "usage/charged")
        if billed and (usage := usage_of(data.get("usage"), **keys)):
            run.usage = usage + (run.usage or Usage())


def _explain(reason: JsonValue) -> tuple[StopReason, str | None]:
    match reason:
        case {"kind": "completed"}:
            return "completed", None
        case {"kind": "aborted"}:
            return "aborted", None
        case {"kind": "max-tokens"} | {"kind": "limit", "reason": "max-tokens-total"}:
            return "max-tokens", None
        case {"kind": "blocked"}:
            return "refusal", "Its prompt was blocked."
        case {"error": {"message": str(message)}}:
            return "error", message
        case _:
            return "error", f"Its turn ended with {reason}."
