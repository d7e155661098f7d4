"""The Agent Trajectory Interchange Format, version 1.8, which Harbor and Terminal-Bench read."""

from collections.abc import Iterable, Mapping
from functools import cache, reduce

from pydantic_core import to_json

from dsh_session import SPENDING, StoredLog, UsageCharged
from dsh_session_export._atif_steps import Json, Steps, charged, metrics_of, present
from dsh_subagent import Child

_SCHEMA = "ATIF-v1.8"
_NOTES = "The totals include subagents and summaries, and nothing that was copied from a parent."


def to_atif(
    log: StoredLog, subagents: Iterable[StoredLog] = (), images: Mapping[str, str] | None = None
) -> str:
    """The trajectory as JSON. Logs in `subagents` that do not descend from `log` are ignored.

    `images` has a path for each attachment's id, as `save_images` gives them. Any other image
    becomes a line of text.
    """
    others = {each.header.id: each for each in subagents if each.header.id != log.header.id}
    trajectory = _trajectory(log, others, images or {})
    return to_json(trajectory, indent=2, inf_nan_mode="null").decode() + "\n"


def _trajectory(log: StoredLog, others: dict[str, StoredLog], images: Mapping[str, str]) -> Json:
    header, made = log.header, Steps(log, images)
    children = [
        _trajectory(others.pop(child.id), others, images)
        if child.id in others
        else _without_log(child, made.bills.get(child.id, []))
        for child in made.children.values()
    ]
    tools = [{"type": "function", "function": dict(tool)} for tool in made.tools.values()]
    steps = made.steps or [{"step_id": 1, "source": "system", "message": "Nothing was said."}]
    spent = reduce(SPENDING.apply, log.events[header.seed_length or 0 :], SPENDING.initial())
    sums = metrics_of(spent.session.usage) | {"cost_usd": spent.session.cost, "steps": len(steps)}
    totals = {key if key == "extra" else f"total_{key}": value for key, value in sums.items()}
    return present(
        schema_version=_SCHEMA,
        session_id=header.id,
        trajectory_id=header.id,
        agent=present(
            name="dsh", version=_version(), model_name=made.model, tool_definitions=tools
        ),
        notes=_NOTES,
        steps=steps,
        final_metrics=present(**totals),
        subagent_trajectories=children,
        extra=present(cwd=header.cwd, parent_session=header.parent_session, origin=header.origin),
    )


def _without_log(child: Child, bills: list[UsageCharged]) -> Json:
    """So that the reference to it resolves, and another program's tokens have a step."""
    why = "Its log was not found." if child.in_process else "It ran as another program."
    steps = [{"source": "system", "message": f"{why} Its task: {child.label}"}]
    steps += [{"source": "agent", "message": ""} | charged(bill) for bill in bills]
    return {
        "schema_version": _SCHEMA,
        "session_id": child.id,
        "trajectory_id": child.id,
        "agent": {"name": "dsh" if child.in_process else child.provider, "version": "unknown"},
        "steps": [{"step_id": number} | step for number, step in enumerate(steps, 1)],
    }


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("dsh-session-export")
