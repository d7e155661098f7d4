"""What the page shows around the conversation."""

from dsh_agent import Agent
from dsh_interactive import status_of
from dsh_jobs import Jobs
from dsh_runtime import Harness
from dsh_subagent import Subagents
from dsh_todo import TODOS
from dsh_transcript import TRANSCRIPT, Transcript
from dsh_web_ui._outbox import Update


async def panels_of(harness: Harness, agent: Agent) -> Update:
    status, session = await status_of(harness, agent), agent.session
    jobs, subagents = agent.scope.find(Jobs), agent.scope.find(Subagents)
    children = await subagents.list(agent, descendants=True) if subagents else ()
    return {
        "type": "panels",
        "model": status.model,
        "world": status.world,
        "permission": status.permission,
        "context": status.context and status.context._asdict(),
        "cost": status.cost,
        "queued": [message.text[:300] for message in session.project(TRANSCRIPT).waiting],
        "todos": [todo.model_dump() for todo in session.project(TODOS)],
        "jobs": [
            {"id": job.id, "label": job.work.label, "summary": job.summary, "over": job.over}
            for job in (jobs.list(agent) if jobs else ())
        ],
        "subagents": [
            child.model_dump() | {"parent": parent, "running": running}
            for child, parent, running in children
        ],
    }


def panels_without_agent(transcript: Transcript) -> Update:
    return {
        "type": "panels",
        **dict.fromkeys(("model", "world", "permission"), ""),
        **dict.fromkeys(("todos", "jobs", "subagents"), ()),
        "queued": [message.text[:300] for message in transcript.waiting],
    }


def seam_graph(harness: Harness) -> list[Update]:
    """The running plugins, each after those that it needs."""
    return [
        {
            "slot": mount.slot,
            "provides": mount.plugin.provides and mount.plugin.provides.__name__,
            "needs": [need.key.__name__ for need in mount.plugin.needs],
        }
        for mount in harness.scope.mounts
    ]
