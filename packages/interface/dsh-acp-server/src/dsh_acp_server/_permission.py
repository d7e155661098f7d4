"""Putting a request for approval to the editor."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from acp import schema
from pydantic import BaseModel

from dsh_acp_server import _tool_calls
from dsh_acp_server._updates import Updates
from dsh_agent import Agent
from dsh_approval import Answer, ApprovalRequest
from dsh_command import one_line
from dsh_kernel import Next
from dsh_stdio_server import Connection, as_json

_IDS = {"once": "allow-once", "session": "allow-always"}
_REJECT = schema.PermissionOption(option_id="reject-once", name="Reject", kind="reject_once")


@dataclass(frozen=True)
class Permission:
    agent: Agent
    connection: Connection
    updates: Updates
    send: Callable[[BaseModel], None]

    async def ask(self, request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        if request.between_turns:
            return await self._ask_apart(request)
        shown_id = self.updates.shown_id(request.agent, request.call_id)
        answer = await self._put(request, _tool_calls.asked(shown_id, request))
        if answer.outcome == "allowed-once":
            self.send(schema.ToolCallProgress(tool_call_id=shown_id, status="in_progress"))
        return answer

    async def _ask_apart(self, request: ApprovalRequest) -> Answer:
        """Under a call of its own: the command that caused it runs on, whatever the answer."""
        shown_id, answer = f"{request.tool_name}:{secrets.token_hex(8)}", Answer("cancelled")
        title = one_line(f"{request.tool_name}: {request.reason}", 200)
        self.send(schema.ToolCallStart(tool_call_id=shown_id, title=title, status="pending"))
        call = _tool_calls.asked(shown_id, request).model_copy(update={"title": title})
        try:
            answer = await self._put(request, call)
        finally:
            status: schema.ToolCallStatus = (
                "completed" if answer.outcome == "allowed-once" else "failed"
            )
            self.send(schema.ToolCallProgress(tool_call_id=shown_id, status=status))
        return answer

    async def _put(self, request: ApprovalRequest, call: schema.ToolCallUpdate) -> Answer:
        offers = {_IDS.get(each.name, f"allow-{each.name}"): each for each in request.offers}
        options = [
            schema.PermissionOption(option_id=key, name="Allow", kind="allow_once")
            if offer.name == "once"
            else schema.PermissionOption(
                option_id=key, name=f"Allow {offer.extent}", kind="allow_always"
            )
            for key, offer in offers.items()
        ]
        question = schema.RequestPermissionRequest(
            session_id=self.agent.id, tool_call=call, options=[*options, _REJECT]
        )
        reply = await self.connection.request("session/request_permission", as_json(question))
        outcome = schema.RequestPermissionResponse.model_validate(reply).outcome
        if not isinstance(outcome, schema.AllowedOutcome):
            return Answer("cancelled")
        return (
            offers[outcome.option_id].answer if outcome.option_id in offers else Answer("rejected")
        )
