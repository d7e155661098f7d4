"""What the page shows around the conversation."""

from collections.abc import Iterator, Mapping

from dsh_agent import Agent
from dsh_attachments import parts_of
from dsh_command import printable
from dsh_goal import GOAL, Goal
from dsh_interactive import is_planning, status_of
from dsh_jobs import Job, Jobs
from dsh_llm import Llm, Text
from dsh_network import Network
from dsh_runtime import Harness
from dsh_slash import SlashCommands
from dsh_subagent import Subagents
from dsh_todo import TODOS
from dsh_transcript import TRANSCRIPT, Transcript
from dsh_web_ui._outbox import Update
from dsh_web_ui._outputs import Outputs

_SUBAGENT_ENDS = {"completed": "done", "aborted": "stopped", None: "ended"}
_LONGEST_EDITED = 100_000


async def panels_of(
    harness: Harness, agent: Agent, outputs: Outputs, subagent_ends: Mapping[str, str]
) -> Update:
    status, session = await status_of(harness, agent), agent.session
    jobs, subagents = agent.scope.find(Jobs), agent.scope.find(Subagents)
    network, slash = agent.scope.find(Network), agent.scope.find(SlashCommands)
    children = await subagents.list(agent, descendants=True) if subagents else ()
    commands = list(slash.commands) if slash else []
    return {
        **panels_without_agent(session.project(TRANSCRIPT)),
        "model": status.model,
        "effort": agent.options.model.reasoning_effort,
        "world": status.world,
        "permission": status.permission,
        "planning": is_planning(agent),
        "context": status.context and status.context._asdict(),
        "cost": status.cost,
        "worktree": session.header.worktree and session.header.worktree.name,
        "commands": commands,
        "offers": [each for each in _offers(harness, agent) if each["command"] in commands],
        "ports": sorted(network.published(session).items()) if network else (),
        "goal": _goal(session.project(GOAL)),
        "todos": [todo.model_dump() for todo in session.project(TODOS)],
        "jobs": [_job(job, outputs.call_of(job)) for job in (jobs.list(agent) if jobs else ())],
        "subagents": [
            child.model_dump()
            | {"parent": parent, "running": running}
            | {"state": "running" if running else _ending(subagent_ends.get(child.id))}
            for child, parent, running in children
        ],
    }


def panels_without_agent(transcript: Transcript) -> Update:
    return {
        "type": "panels",
        **dict.fromkeys(("model", "world", "permission"), ""),
        **dict.fromkeys(("todos", "jobs", "subagents", "ports", "offers", "commands"), ()),
        "queued": [message.text[:300] for message in transcript.waiting],
        "queue": list(_queue(transcript)),
    }


def _queue(transcript: Transcript) -> Iterator[Update]:
    for message in transcript.waiting:
        typed, files = parts_of(message)
        images = sum(not isinstance(block, Text) for block in message.content)
        is_whole = len(typed) <= _LONGEST_EDITED
        shown = {"text": typed if is_whole else typed[:300], "canEdit": is_whole}
        yield {"id": message.id, **shown, "files": len(files) + images}


def _offers(harness: Harness, agent: Agent) -> Iterator[dict[str, str]]:
    """What the chat asks as it starts."""
    model, setup = agent.options.model, harness.blueprint.project
    if agent.scope.get(Llm).problem(model.provider):
        has_others = agent.scope.get(Llm).recommended_models()
        label, command = ("Choose a model", "model") if has_others else ("Log in", "login")
        yield {"text": f"{model.route} cannot be used yet.", "label": label, "command": command}
    if setup and setup.is_undecided:
        what = "has changed since you last decided" if setup.has_changed else "is not loaded yet"
        yield {
            "text": f"This workspace's own set-up {what}.",
            "label": "Review it",
            "command": "trust",
        }


def _goal(goal: Goal | None) -> Update | None:
    if goal is None or goal.state == "met":
        return None
    return {"text": printable(goal.summary[:500]), "isPaused": goal.state == "paused"}


def _job(job: Job, call: int | None) -> Update:
    state = {"completed": "done", "killed": "stopped", "stopping": "running"}.get(job.status)
    if job.detail.startswith("exit code") and job.detail != "exit code: 0":
        state = "failed"
    shown = {"id": job.id, "label": job.work.label, "summary": job.summary, "over": job.over}
    return {**shown, "state": state or job.status, "call": call}


def _ending(reason: str | None) -> str:
    return _SUBAGENT_ENDS.get(reason, "failed")
