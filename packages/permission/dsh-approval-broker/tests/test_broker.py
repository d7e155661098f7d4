from contextlib import asynccontextmanager

import anyio
import pytest

from dsh_agent import AgentRegistry
from dsh_approval import APPROVAL_REQUEST, Answer, Approval, ApprovalRequest
from dsh_approval_broker import ApprovalConfig, Asked, Decided, approval_broker
from dsh_kernel import DshError, Mount
from dsh_llm import Message
from dsh_session import SessionHeader
from dsh_tools import Invocation, ToolArgs, Tools


class Args(ToolArgs):
    command: str = "x"
    sandbox_permissions: str | None = None
    justification: str | None = None


@pytest.fixture
def asking(bench):
    """The tool `ask` requests approval and gives the outcome. `b.asked` is what a person saw."""

    @asynccontextmanager
    async def start(answer=None, resume=None, **settings):
        async def ask(args: Args, call: Invocation):
            """Ask."""
            request = ApprovalRequest(call.agent, call.name, call.call_id, call.arguments, "why")
            return (await b.scope.get(Approval).request(request)).outcome

        async def person(request, rest):
            b.asked.append(request)
            return await answer() if callable(answer) else answer or await rest(request)

        mount = Mount("approval", approval_broker, ApprovalConfig(**settings))
        async with bench(mount, resume=resume) as b:
            b.asked = []
            with b.scope.get(Tools).offer(ask), b.scope.events.around(APPROVAL_REQUEST, person):
                yield b

    return start


async def crash():
    raise RuntimeError("the terminal is gone")


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (Answer("allowed-once"), "allowed-once"),
        (Answer("rejected", remember=True), "rejected"),
        (None, "unavailable"),
        (crash, "unavailable"),
    ],
)
async def test_each_request_is_asked_and_logged(asking, answer, outcome):
    async with asking(answer) as b:
        assert [(await b.call("ask")).text for _ in range(2)] == [outcome] * 2
        assert len(b.asked) == 2
        assert [each.outcome for each in b.records(Decided)] == [outcome] * 2
        assert [each.call_id for each in b.records(Asked)] == ["call-1", "call-2"]


async def test_a_remembered_grant_covers_only_the_same_action(asking):
    async with asking(Answer("allowed-once", remember=True)) as b:
        await b.call("ask", sandbox_permissions="a", justification="one")
        await b.call("ask", sandbox_permissions="a", justification="two")
        assert len(b.asked) == 1
        await b.call("ask", sandbox_permissions="b")
        await b.call("ask", sandbox_permissions="a", command="y")
        assert len(b.asked) == 3
    async with asking(resume=b.agent.id) as b:
        assert (await b.call("ask", sandbox_permissions="a")).text == "allowed-once"
        b.scope.get(Approval).set_policy(b.agent.session, "never")
        assert (await b.call("ask", sandbox_permissions="a")).text == "rejected"


async def test_never_rejects_unasked_and_the_model_is_told(asking):
    async with asking(Answer("allowed-once"), policy="never") as b:
        assert (await b.call("ask")).text == "rejected"
        assert not b.asked
        assert any("Approvals are off" in each.text for each in b.model.requests[0].messages)
        b.scope.get(Approval).set_policy(b.agent.session, "ask")
        assert (await b.call("ask")).text == "allowed-once"
        assert any("Approvals are on" in each.text for each in b.model.requests[-1].messages)


async def test_a_cancelled_request_is_logged(asking):
    async def interrupt():
        b.agent.cancel()
        await anyio.sleep_forever()

    async with asking(interrupt) as b:
        assert (await b.say("go", [("ask", {})])).kind == "aborted"
        assert [each.outcome for each in b.records(Decided)] == ["cancelled"]


async def test_a_subagent_is_refused(asking):
    async with asking(Answer("allowed-once")) as b:
        header = SessionHeader(parent_session=b.agent.id, delegation_depth=1)
        child = (await b.scope.get(AgentRegistry).create(b.agent.options, header)).agent
        b.model.replies.extend([[("ask", {})], "done"])
        child.followup(Message.from_user("go"))
        await child.when_idle()
        records = [event.record for event in child.session.events]
        assert [each.outcome for each in records if isinstance(each, Decided)] == ["rejected"]
        assert not b.asked


async def test_a_request_needs_an_open_turn(asking):
    async with asking(Answer("allowed-once")) as b:
        with pytest.raises(DshError, match="during a turn"):
            await b.scope.get(Approval).request(ApprovalRequest(b.agent, "ask", "1", {}, "why"))
        request = ApprovalRequest(b.agent, "port", "1", {}, "why", between_turns=True)
        assert (await b.scope.get(Approval).request(request)).outcome == "allowed-once"
        assert [each.call_id for each in b.records(Decided)] == ["1"]
