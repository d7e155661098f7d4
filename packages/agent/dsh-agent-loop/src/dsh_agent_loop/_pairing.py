"""Every call needs its result straight after it, or vendors refuse the request."""

from dsh_kernel import DshError
from dsh_session import HISTORY, Session, TurnEnded


class PairingCheck:
    """Reads each message once, and again only after the history is rewritten."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._checked = 0
        self._rewritten_at = -1

    def require(self) -> None:
        history = self._session.project(HISTORY)
        if history.rewritten_at != self._rewritten_at:
            self._checked, self._rewritten_at = 0, history.rewritten_at
        waiting: list[str] = []
        asked_at = 0
        for index in range(self._checked, len(history.messages)):
            message, seq = history.messages[index], history.seqs[index]
            if message.role == "tool" and message.tool_call_id in waiting:
                waiting.remove(message.tool_call_id)
            elif message.role == "tool":
                raise self._damaged(seq, f"the result {message.tool_call_id} answers no call")
            elif waiting:
                break
            else:
                waiting, asked_at = [call.id for call in message.tool_calls], seq
        if waiting:
            raise self._damaged(asked_at, f"the call {waiting[0]} has no result")
        self._checked = len(history.messages)

    def _damaged(self, seq: int, problem: str) -> DshError:
        session = self._session
        ends = [each.record for each in session.events[:seq] if isinstance(each.record, TurnEnded)]
        remedy = "start a new session"
        if ends:
            remedy = (
                f"go on from the turn before: dsh sessions fork {session.id} --turn {len(ends)}"
            )
        return DshError(
            "SESSION_DAMAGED",
            f"In event {seq} of the session's log, {problem}, so no request was sent. "
            f"Repair the log, or {remedy}",
        )
