"""Which hooks run at each point of a turn, and what their verdicts do."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from dsh_agent import AGENT_DISPOSED, PRE_STEP, TURN_STOPPING, Agent, PreStep, Rejected, StepInput
from dsh_checkpoint import BEFORE_FORK
from dsh_hooks._calls import HookedCall, hooked_calls
from dsh_hooks._dialect import Dialect, Json, ToolView
from dsh_hooks._file import Hook, read_hooks
from dsh_hooks._runner import Runner
from dsh_hooks._verdict import Verdict
from dsh_hooks._world import HooksConfig, World
from dsh_kernel import Events, Next
from dsh_launch import NOTICE, Finding, answer_checkup
from dsh_llm import Message
from dsh_session import HISTORY, POSITION
from dsh_tools import (
    POST_EXECUTE,
    PRE_EXECUTE,
    Allow,
    Ask,
    Decision,
    Deny,
    Invocation,
    Outcome,
    ToolResult,
    Tools,
)

MAX_STOP_BLOCKS = 8
_AGENT_TYPE = "general-purpose"


class _Points:
    def __init__(self, hooks: Sequence[Hook], dialect: Dialect, runner: Runner) -> None:
        self._hooks = hooks
        self._dialect = dialect
        self._runner = runner
        self._openings: dict[str, tuple[Message, ...]] = {}
        """What each agent's start hooks said, until a step takes it."""
        self._stop_blocks: dict[str, tuple[int, int]] = {}
        self._unchecked = [hook for hook in hooks if hook.event.endswith("ToolUse")]

    async def before_step(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        agent = step.agent
        if agent.id not in self._openings:
            self._openings[agent.id] = _contexts(await self._start(agent, step.turn))
        verdicts: list[Verdict] = []
        for message in step.messages:
            if message.source.kind == "user" and not _subagent(agent):
                verdicts += await self._fire("UserPromptSubmit", agent, {"prompt": message.text})
        if reason := _blocks(verdicts):
            return Rejected(reason)
        if isinstance(messages := await rest(step), Rejected):
            return messages
        if self._unchecked and not _subagent(agent):
            await self._name_idle_matchers(agent)
        opening, self._openings[agent.id] = self._openings[agent.id], ()
        return (*opening, *messages, *_contexts(verdicts))

    async def before_tool(self, call: Invocation, rest: Next[Invocation, Decision]) -> Decision:
        if call.whole:  # Hooks have seen it with the whole, as their product would show it.
            return await rest(call)
        original, question = call, None
        for hook in self._hooks:
            for hooked in self._seen_by(hook, "PreToolUse", call):
                verdict = await self._runner.run(hook, call.agent, _tool_fields(hook, hooked))
                if verdict.block:
                    return Deny(verdict.block)
                for message in _contexts([verdict]):
                    call.agent.inject(message)
                question = question or verdict.ask
                if verdict.updated_input is not None:
                    if (arguments := hooked.arguments(verdict.updated_input)) is None:
                        return Deny(f"a hook's updatedInput cannot be applied to {call.name}")
                    call = replace(call, arguments=arguments)
        if isinstance(later := await rest(call), Deny):
            return later
        final = call.arguments if later.arguments is None and call != original else later.arguments
        question = question or (later.reason if isinstance(later, Ask) else None)
        return Allow(final) if question is None else Ask(question, final)

    async def after_tool(self, outcome: Outcome, rest: Next[Outcome, ToolResult]) -> ToolResult:
        call, result = outcome.call, await rest(outcome)
        if outcome.result.error_code:
            return result
        verdicts = []
        for hook in self._hooks:
            for hooked in self._seen_by(hook, "PostToolUse", call):
                response = self._dialect.response(hooked.restated, result)
                fields = {**_tool_fields(hook, hooked), "tool_response": response}
                verdicts.append(await self._runner.run(hook, call.agent, fields))
        if reason := _blocks(verdicts):
            objection = f"The call ran, but a hook objects: {reason}"
            if self._dialect.block_replaces_result:
                result = replace(result, text=objection, images=())
            else:
                result = replace(result, text=f"{result.text}\n\n{objection}")
        return replace(result, context=(*result.context, *_contexts(verdicts)))

    async def before_stop(self, agent: Agent, rest: Next[Agent, None]) -> None:
        await rest(agent)
        turn = agent.session.project(POSITION).turn
        blocked_in, count = self._stop_blocks.get(agent.id, (turn, 0))
        count = count if blocked_in == turn else 0
        said = (
            m.text
            for m in reversed(agent.session.project(HISTORY).messages)
            if m.role == "assistant"
        )
        fields: Json = {"stop_hook_active": count > 0, "last_assistant_message": next(said, "")}
        if _subagent(agent):
            verdicts = await self._fire("SubagentStop", agent, fields, _AGENT_TYPE)
        else:
            verdicts = await self._fire("Stop", agent, fields)
        if not (reason := _blocks(verdicts)) or any(verdict.halt for verdict in verdicts):
            return
        if count >= MAX_STOP_BLOCKS:
            agent.events.emit(NOTICE, f"The turn ends after {count} objections by hooks: {reason}")
            return
        self._stop_blocks[agent.id] = turn, count + 1
        agent.steer(Message.from_plugin("hook", f"A hook says that you are not done: {reason}"))

    def forget(self, agent: Agent) -> None:
        self._openings.pop(agent.id, None)
        self._stop_blocks.pop(agent.id, None)

    async def _name_idle_matchers(self, agent: Agent) -> None:
        """A misspelt matcher guards nothing. MCP tools may come later, so theirs are let be."""
        hooks, self._unchecked = self._unchecked, []
        specs = await agent.scope.get(Tools).schemas()
        calls = (Invocation(agent, "", spec.name, {}) for spec in specs)
        views = [each.view for call in calls for each in hooked_calls(self._dialect, call)]
        names = [name for view in views for name in view.names]
        idle = (hook.matcher.pattern for hook in hooks if hook.matcher and not hook.matches(names))
        for pattern in dict.fromkeys(each for each in idle if "mcp__" not in each):
            shown = pattern.removeprefix("^(").removesuffix(")$")
            agent.events.emit(NOTICE, f'The hook matcher "{shown}" fits no tool of this profile.')

    def _seen_by(self, hook: Hook, event: str, call: Invocation) -> list[HookedCall]:
        calls = hooked_calls(self._dialect, call) if hook.event == event else []
        return [each for each in calls if _applies(hook, each.view)]

    async def _start(self, agent: Agent, turn: int) -> list[Verdict]:
        if _subagent(agent):
            return await self._fire("SubagentStart", agent, {}, _AGENT_TYPE)
        source = "startup" if turn == 1 else "resume"
        return await self._fire("SessionStart", agent, {"source": source}, source)

    async def _fire(self, event: str, agent: Agent, fields: Json, *names: str) -> list[Verdict]:
        return [
            await self._runner.run(hook, agent, {**_subagent(agent), **fields})
            for hook in self._hooks
            if hook.event == event and hook.matches(names)
        ]


def _subagent(agent: Agent) -> Json:
    delegated = agent.session.header.delegation_depth
    return {"agent_id": agent.id, "agent_type": _AGENT_TYPE} if delegated else {}


def _applies(hook: Hook, view: ToolView) -> bool:
    return hook.matches(view.names) and hook.admits(view)


def _tool_fields(hook: Hook, hooked: HookedCall) -> Json:
    call, view = hooked.original, hooked.view
    name = next((n for n in (view.name, view.stand_in) if n and hook.matches([n])), view.name)
    own: Json = {"tool_name": name, "tool_input": {**view.input}, "tool_use_id": call.call_id}
    return {**_subagent(call.agent), **own}


def _blocks(verdicts: Sequence[Verdict]) -> str:
    return "\n".join(verdict.block for verdict in verdicts if verdict.block)


def _contexts(verdicts: Sequence[Verdict]) -> tuple[Message, ...]:
    return tuple(Message.from_plugin("hook", each.context) for each in verdicts if each.context)


@asynccontextmanager
async def serve_hooks(
    config: HooksConfig, slot: str, dialect: Dialect, world: World, events: Events
) -> AsyncIterator[None]:
    """Read the file once, and run its hooks for every agent of this scope and below."""
    warnings: list[str] = []
    hooks = read_hooks(config.file, dialect, warnings.append, config.text)
    runner = Runner(config, slot, dialect, world)
    warnings = list(dict.fromkeys(warnings + await runner.check(hooks)))
    for warning in warnings:
        events.emit(NOTICE, warning)

    async def examine() -> list[Finding]:
        found = [Finding("warning", slot, warning) for warning in warnings]
        return found or [Finding("ok", slot, f"{len(hooks)} from {config.file}")]

    points = _Points(hooks, dialect, runner)
    with (
        events.around(PRE_STEP, points.before_step),
        events.around(PRE_EXECUTE, points.before_tool),
        events.around(POST_EXECUTE, points.after_tool),
        events.around(TURN_STOPPING, points.before_stop),
        events.on(AGENT_DISPOSED, points.forget),
        answer_checkup(events, examine),
        events.around(BEFORE_FORK, runner.before_fork),
    ):
        yield
