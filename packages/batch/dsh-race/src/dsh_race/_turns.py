"""The two turns of a race: the one that runs it, and one that applies an attempt later."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from dsh_agent import Agent
from dsh_checkpoint import BEFORE_FORK, Checkpoints, some, workspace_of
from dsh_kernel import DshError, well_formed
from dsh_launch import NOTICE
from dsh_llm import Failure, Message, Source, Text, Usage
from dsh_race._attempt import Start
from dsh_race._copy import Copy
from dsh_race._editable import imported_from
from dsh_race._records import AttemptApplied, AttemptEnded, RaceStarted, Results, last_race
from dsh_race._rules import Race, limits_of, require_possible, require_writable
from dsh_race._running import Attempts
from dsh_race._takeover import Opening, in_place_of_the_model
from dsh_race._winner import apply, distinct
from dsh_runtime import Harness
from dsh_sandbox import SandboxPolicy
from dsh_session import POSITION, AssistantMessage, TurnReason, UserMessage

Choose = Callable[[Results, Sequence[AttemptEnded]], Awaitable[int | None]]
"""Asks the user which of these attempts to apply. `None` is none of them, for now."""

_UNCONFINED = "No sandbox keeps the attempts in their copies, so they could change your own files."


def racing(
    harness: Harness, agent: Agent, message: Message, race: Race, choose: Choose | None = None
) -> AbstractContextManager[None]:
    """Send `message` to the idle agent within this block, and its turn is a race.

    Raises `INVALID_USAGE` at once for a race that cannot be run.
    """
    require_possible(harness, agent, race)

    async def answer(opening: Opening) -> TurnReason:
        results = await _run(harness, agent, race, opening)
        wanted = "passed" if race.verify else "unverified"
        fit = await distinct(agent, [e for e in results.recorded() if e.verdict == wanted])
        if not fit:
            return _without_winner(agent, _why_none(results))
        # Doing nothing passes a check that passed before, and is no reason to drop others' work.
        is_idle = not fit[0].changed and any(each.changed for each in results.recorded())
        if race.verify and not (fit[1:] or is_idle):
            return await _crown(agent, results, fit[0])
        shown = results.recorded() if is_idle and not fit[1:] else fit
        if choose and (number := await choose(results, shown)):
            return await _crown(agent, results, results.attempt(number))
        failure = Failure(code="RACE_UNDECIDED", message="No attempt is chosen yet.")
        return _without_winner(agent, TurnReason(kind="error", error=failure))

    return in_place_of_the_model(agent, message, answer)


def applying(
    harness: Harness, agent: Agent, message: Message, number: int
) -> AbstractContextManager[None]:
    """Like `racing`, for a turn that applies an attempt of the session's last race."""
    require_writable(harness, agent)
    results = last_race(agent.session)
    attempt = results.attempt(number)
    return in_place_of_the_model(agent, message, lambda _: _crown(agent, results, attempt))


async def _run(harness: Harness, agent: Agent, race: Race, opening: Opening) -> Results:
    require_writable(harness, agent)  # The turn may have begun in a narrower mode.
    session, policies = agent.session, agent.scope.find(SandboxPolicy)
    policy = await policies.resolve(session) if policies else None
    needed = await agent.events.run(BEFORE_FORK, agent, _nothing_needed)
    workspace, name = await workspace_of(agent.scope, session), os.urandom(8).hex()
    started = RaceStarted(checkpoint=name, entrants=race.field(agent), verify=race.verify)
    await agent.scope.get(Checkpoints).save(workspace, name)
    session.append(started)
    await session.flush()
    entrants = ", ".join(dict.fromkeys(started.entrants))
    agent.events.emit(NOTICE, f"{len(started.entrants)} attempts start, with {entrants}.")
    if not policy or policy.mode == "danger-full-access":
        agent.events.emit(NOTICE, _UNCONFINED)
    start = Start(
        replace(harness.blueprint, project=None),
        session.header,
        session.events[: opening.events_before],
        session.cwd or workspace.root,
        agent.options.model,
        opening.messages,
        workspace,
        name,
    )
    imports = await imported_from(agent, workspace.root)
    copy_of = partial(Copy, original=workspace.root, policy=policy, imports=imports, needed=needed)
    await Attempts(agent, start, started, limits_of(harness, agent)).run(copy_of)
    return last_race(session)


async def _nothing_needed(_: Agent) -> list[str]:
    return []


def _why_none(results: Results) -> TurnReason:
    ended = results.attempts.values()
    for limit in ("max-cost", "max-tokens-total", "max-seconds", "max-steps"):
        if all(each.detail.endswith(f"stopped at {limit}") for each in ended):
            return TurnReason(kind="limit", reason=limit)
    message = f"No attempt {'passed' if results.start.verify else 'finished'}."
    return TurnReason(kind="error", error=Failure(code="RACE_LOST", message=message))


def _without_winner(agent: Agent, reason: TurnReason) -> TurnReason:
    _tell_the_model(agent, "That was tried in copies of the workspace. No file has changed here.")
    if not reason.error:
        return reason
    message = f"{reason.error.message} Your files are unchanged."
    return TurnReason(kind="error", error=Failure(code=reason.error.code, message=message))


async def _crown(agent: Agent, results: Results, attempt: AttemptEnded) -> TurnReason:
    try:
        applied = await apply(agent, results, attempt)
    except DshError as error:
        if error.code != "RACE_CONFLICT":
            raise
        failure = Failure(code=error.code, message=str(error))
        return _without_winner(agent, TurnReason(kind="error", error=failure))
    session, workspace = agent.session, await workspace_of(agent.scope, agent.session)
    session.append(AttemptApplied(number=attempt.number, removed_copies=applied.is_whole))
    changes = f"It changed {some(applied.paths)}." if applied.paths else "It changed nothing."
    said = [f"{attempt.name} is applied. {changes}", *applied.remarks]
    check = f" `{results.start.verify}` {attempt.outcome}." if results.start.verify else ""
    story = "Several attempts were made in copies of the workspace, and the answer is this one's:"
    _tell_the_model(agent, f"{story} {' '.join(said)}{check} Read files again before you edit.")
    provider, _, model = attempt.entrant.partition("/")
    answer = Message(
        role="assistant",
        content=(Text(text=attempt.answer.replace(attempt.workspace, workspace.root) or changes),),
        source=Source(kind="model", provider=provider, model=model or provider),
    )
    turn, step, *_ = session.project(POSITION)
    # Its cost was charged when the attempt ended.
    session.append(AssistantMessage(turn=turn, step=step, message=answer, usage=Usage()))
    for line in said:
        agent.events.emit(NOTICE, line)
    if applied.is_whole:
        with suppress(DshError):  # They go with age in any case.
            await agent.scope.get(Checkpoints).drop_forks(workspace, results.start.checkpoint)
    return TurnReason(kind="completed")


def _tell_the_model(agent: Agent, text: str) -> None:
    agent.session.append(UserMessage(message=Message.from_plugin("race", well_formed(text))))
