"""Follows the agents that play logs: their results, their subagents, and where their turns end."""

from dataclasses import replace
from pathlib import Path

from typing_extensions import override

from dsh_agent import Agent, PreStep, Rejected, StepInput
from dsh_kernel import Next
from dsh_llm import CallConfig, LlmError, Message, Reply, Streaming
from dsh_llm_replay._adapter import ReplayAdapter
from dsh_llm_replay._playback import Playback
from dsh_replay import Replay, Verdict
from dsh_session import Appended
from dsh_subagent import Child, SubagentStarted
from dsh_tools import Decision, Invocation
from dsh_transcript import Other, Result, entry_of


class Verifier(Replay):
    def __init__(self, adapter: ReplayAdapter, *, compares: bool) -> None:
        self._adapter = adapter
        self._compares = compares
        self._playing: dict[str, Playback] = {}
        self._children: dict[str, tuple[Playback, Child | None]] = {}
        """By a live subagent's id: its parent's playback, and its recorded self."""

    @override
    async def next_task(self, agent: Agent) -> Message | None:
        playback = await self._playback_of(agent)
        if not (playback and playback.unplayed) or playback.performance.difference:
            return None
        return playback.recording.calls["turn"][playback.played["turn"]].task

    @override
    def verdict(self, agent: Agent) -> Verdict | None:
        if not (playback := self._playing.get(agent.id)):
            return None
        performance = playback.performance
        return Verdict(performance.matched, playback.unplayed, performance.difference)

    async def before_step(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        playback = await self._playback_of(step.agent)
        is_going_on = playback and step.step > 1 and not playback.performance.difference
        if playback and is_going_on and playback.played["turn"] in playback.recording.stops:
            return Rejected("the recorded turn was stopped here")
        return await rest(step)

    async def before_call(self, call: Invocation, rest: Next[Invocation, Decision]) -> Decision:
        if playback := self._playing.get(call.agent.id):
            playback.repeat_refusal(call.call_id)
        return await rest(call)

    async def stream(self, call: Streaming, rest: Next[Streaming, Reply]) -> Reply:
        """A subagent plays its own log, whichever model it was told to use."""
        session_id = call.request.session_id or ""
        if session_id in self._children:
            config = CallConfig(provider="replay", model=self._playing[session_id].recording.path)
            call = replace(call, request=replace(call.request, config=config))
        return await rest(call)

    def on_event(self, appended: Appended) -> None:
        if not (playback := self._playing.get(appended.session.id)):
            return
        match entry_of(appended):
            case Result() as result if self._compares:
                playback.compare(result)
            case Other(record=SubagentStarted(child=child)) if (
                child.in_process and child.id not in self._children
            ):
                recorded = next(
                    (each for each in playback.unstarted if each.label == child.label), None
                )
                recorded = recorded or next(iter(playback.unstarted), None)
                self._children[child.id] = playback, recorded
                if recorded:
                    playback.unstarted = [
                        each for each in playback.unstarted if each.id != recorded.id
                    ]
                    playback.performance.normalizer.alias(recorded.id, child.id)

    async def _playback_of(self, agent: Agent) -> Playback | None:
        model = agent.options.model
        if agent.id in self._children:
            playback = await self._playback_of_child(agent.id)
        elif model.provider == "replay":
            playback = await self._adapter.playback(model.model, agent.id)
        else:
            playback = None
        if not (playback and playback.recording.is_log):
            self._playing.pop(agent.id, None)
            return None
        playback.performance.normalizer.alias(playback.recording.cwd, agent.session.header.cwd)
        playback.performance.normalizer.alias(playback.recording.session_id, agent.id)
        self._playing[agent.id] = playback
        return playback

    async def _playback_of_child(self, child_id: str) -> Playback:
        parent, recorded = self._children[child_id]
        performance = parent.performance
        try:
            if recorded is None:
                raise LlmError.of(
                    "REPLAY_DIFFERS", f"{parent.recording.path} started no such subagent."
                )
            path = Path(parent.recording.path).parent / f"{recorded.id}.jsonl"
            return await self._adapter.playback(str(path), child_id, performance)
        except LlmError as error:
            problem = f"A subagent needs its own log beside its parent's. {error}"
            performance.difference = performance.difference or problem
            raise
