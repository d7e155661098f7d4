"""One unsaved thread with one turn."""

from pydantic import JsonValue

from dsh_jsonrpc import Peer, RpcError
from dsh_subagent_external import Run, unexpected, usage_of

_REFUSALS: dict[str, JsonValue] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/permissions/requestApproval": {"permissions": {}},
    "item/tool/requestUserInput": {"answers": {}},
    "mcpServer/elicitation/request": {"action": "decline"},
}


async def decline(method: str, params: JsonValue) -> JsonValue:
    if method not in _REFUSALS:
        raise RpcError.no_method(method)
    return _REFUSALS[method]


class Thread:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._id: str | None = None
        self._answers: dict[str | None, str] = {}
        """The last message of each phase."""

    async def start(self, peer: Peer) -> None:
        run = self._run
        settings: JsonValue = {
            "cwd": run.cwd,
            "ephemeral": True,
            "approvalPolicy": "never",
            "sandbox": run.own_mode,
            "model": run.task.model,
        }
        match started := await peer.request("thread/start", settings):
            case {"thread": {"id": str(thread_id)}}:
                self._id = thread_id
            case _:
                raise unexpected("thread/start", started)
        run.started()
        text: JsonValue = {"type": "text", "text": run.task.prompt, "text_elements": []}
        await peer.request("turn/start", {"threadId": self._id, "input": [text]})

    async def hear(self, method: str, params: JsonValue) -> None:
        # Codex's own subagents report on the same connection, under other ids.
        if not (self._id and isinstance(params, dict) and params.get("threadId") == self._id):
            return
        match method, params:
            case "item/completed", {"item": {"type": "agentMessage", "text": str(text)} as item}:
                phase = item.get("phase") if isinstance(item, dict) else None
                self._answers[phase if isinstance(phase, str) else None] = self._run.output = text
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": total}}:
                self._count(total)
            case "turn/completed", {"turn": turn}:
                self._conclude(turn)

    def _count(self, total: JsonValue) -> None:
        usage = usage_of(
            total,
            input_tokens="inputTokens",
            output_tokens="outputTokens",
            cache_read_tokens="cachedInputTokens",
            reasoning_tokens="reasoningOutputTokens",
        )
        if usage:
            # Codex counts the cached tokens among the input.
            fresh = max(0, usage.input_tokens - (usage.cache_read_tokens or 0))
            self._run.usage = usage.model_copy(update={"input_tokens": fresh})

    def _conclude(self, turn: JsonValue) -> None:
        run = self._run
        answer = self._answers.get("final_answer", self._answers.get(None, ""))
        match turn:
            case {"status": "completed"} if answer.strip():
                run.output = answer
                run.finish("completed")
            case {"status": "completed"}:
                run.finish("error", "Codex finished without an answer.")
            case {"status": "interrupted"}:
                run.finish("aborted")
            case {"error": {"codexErrorInfo": "contextWindowExceeded"}}:
                run.finish("max-tokens", "Codex ran out of context.")
            case {"error": {"message": str(message)}}:
                run.finish("error", f"Codex failed: {message}")
            case _:
                run.finish("error", "Codex failed, and gave no reason.")
