"""`/goal`."""

from dsh_goal import GOAL, Goals, task_for
from dsh_llm import Message
from dsh_slash import Frontend

_NONE = "There is no goal. Set one with a command that must succeed, such as /goal make test"
_SHOWN_LINES = 10


async def goal_command(goals: Goals, frontend: Frontend, text: str) -> None:
    """The first line is the command, and any further lines are the task."""
    agent = frontend.agent
    goal = agent.session.project(GOAL)
    command, _, task = (part.strip() for part in text.partition("\n"))
    if (word := command.lower()) in ("", "status", "resume", "off", "clear", "stop"):
        if goal is None:
            frontend.show(_NONE)
            return
        if word in ("", "status"):
            output = goal.last.output.splitlines()[-_SHOWN_LINES:] if goal.last else []
            frontend.show("\n".join([goal.summary, *output]))
            return
        if word != "resume":
            goals.drop(agent)
            frontend.show("The goal is dropped.")
            return
        command = goal.command
    goals.set(agent, command)
    agent.steer(Message.from_user(task or task_for(command)))
    frontend.show("The agent works until that command succeeds. /goal off drops the goal.")
