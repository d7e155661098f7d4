import hashlib
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from dsh_agent import AgentRegistry
from dsh_approval import (
    APPROVAL_REQUEST,
    KEPT_APPROVALS,
    Answer,
    Approval,
    ApprovalRequest,
    KeptQuery,
)
from dsh_approval_broker import ApprovalConfig, approval_broker
from dsh_approval_memory import approval_memory
from dsh_kernel import Mount, Service, provider
from dsh_sandbox import SandboxPolicy
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import sandbox_policy
from dsh_session import SessionHeader
from dsh_storage_json import storage_json
from dsh_subprocess_local import subprocess_local
from dsh_tools import PRE_EXECUTE, Ask, ToolArgs, Tools

KEEP = Answer("allowed-once", keep=True)


class DeployArgs(ToolArgs):
    target: str


async def deploy(args: DeployArgs):
    """Deploy."""
    return "ran"


class Remote(Service):
    pass


@provider(Remote, world="ssh")
async def remote():
    yield Remote()


@pytest.fixture
def session(bench, tmp_path):
    """Make one call in a new harness. Gives whether it ran, and `can_keep` of each question."""

    async def run(answer=Answer("rejected"), *mounts, target="test", cwd=tmp_path):  # noqa: B008
        questions = []

        async def ask(*_):
            return Ask("It deploys.")

        async def respond(request, _):
            questions.append(request.can_keep)
            return answer

        slots = {"approval": approval_broker, "storage": storage_json, "memory": approval_memory}
        async with bench(*(Mount(*slot) for slot in slots.items()), *mounts, cwd=cwd) as b:
            with (
                b.scope.get(Tools).offer(deploy),
                b.agent.events.around(PRE_EXECUTE, ask),
                b.agent.events.around(APPROVAL_REQUEST, respond),
            ):
                return (await b.call("deploy", target=target)).text == "ran", questions

    return run


async def test_a_grant_is_for_one_action_in_one_workspace(session, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    assert await session(KEEP) == (True, [True])
    assert await session() == (True, [])
    assert await session(target="production") == (False, [True])
    assert await session(cwd=inner) == (False, [True])


@pytest.mark.parametrize(
    "answer", [Answer("allowed-once", remember=True), Answer("rejected", keep=True)]
)
async def test_no_other_answer_is_kept(session, answer):
    await session(answer)
    assert await session() == (False, [True])


async def test_a_grant_holds_neither_on_a_nameless_machine_nor_with_approvals_off(session):
    await session(KEEP)
    assert await session(Answer("rejected"), Mount("remote", remote)) == (False, [False])
    never = Mount("approval", approval_broker, ApprovalConfig(policy="never"))
    assert await session(KEEP, never) == (False, [])


@pytest.mark.parametrize(("damage", "can_keep"), [('"other"', True), ("{", False)])
async def test_a_changed_or_damaged_store_asks_again(session, damage, can_keep):
    await session(KEEP)
    file = Path(os.environ["DSH_HOME"], "storage/approvals.json")
    file.write_text(file.read_text().replace('"test"', damage))
    assert await session() == (False, [can_keep])


async def test_a_record_of_the_first_release_still_matches(session, tmp_path):
    old = {"workspace": str(tmp_path), "permission": None, "tool": "deploy"}
    old["arguments"] = {"target": "test"}
    key = hashlib.sha256(json.dumps(old, sort_keys=True).encode()).hexdigest()[:12]
    (folder := Path(os.environ["DSH_HOME"], "storage")).mkdir(parents=True)
    (folder / "approvals.json").write_text(json.dumps({"version": 1, "records": {key: old}}))
    assert await session() == (True, [])


@pytest.fixture
def sandboxed(bench, tmp_path):
    """`b.put(tool, value, answer)` gives whether a person was asked, and `b.kept` the values."""

    @asynccontextmanager
    async def start(cwd=tmp_path):
        async def put(tool, value, answer):
            asked = []

            async def respond(request, _):
                asked.append(request)
                return answer

            flags = {"portable": tool == "network", "between_turns": True}
            with b.agent.events.around(APPROVAL_REQUEST, respond):
                request = ApprovalRequest(b.agent, tool, "1", {"value": value}, "why", **flags)
                await b.scope.get(Approval).request(request)
            return bool(asked)

        async def nothing(_):
            return []

        async def kept(tool, agent=None):
            query = KeptQuery(agent or b.agent, tool)
            found = await query.agent.events.run(KEPT_APPROVALS, query, nothing)
            return [each["value"] for each in found]

        slots = {"approval": approval_broker, "storage": storage_json, "memory": approval_memory}
        slots |= {
            "subprocess": subprocess_local,
            "sandbox": sandbox_local,
            "policy": sandbox_policy,
        }
        async with bench(*(Mount(*slot) for slot in slots.items()), cwd=cwd) as b:
            b.put, b.kept = put, kept
            yield b

    return start


async def test_a_host_is_kept_for_every_mode_and_a_port_for_one(sandboxed, tmp_path):
    everywhere = Answer("allowed-once", keep=True, everywhere=True)
    async with sandboxed() as b:
        assert await b.put("network", "here", KEEP)
        assert await b.put("network", "anywhere", everywhere)
        assert await b.put("port", 3000, everywhere)
        assert (await b.kept("network"), await b.kept("port")) == (["here", "anywhere"], [3000])
        header = SessionHeader(parent_session=b.agent.id, delegation_depth=1, cwd=str(tmp_path))
        child = (await b.scope.get(AgentRegistry).create(b.agent.options, header)).agent
        assert (len(await b.kept("network", child)), await b.kept("port", child)) == (2, [])
        b.scope.get(SandboxPolicy).set_mode(b.agent.session, "workspace-write")
        assert (await b.kept("network"), await b.kept("port")) == (["here", "anywhere"], [])
        assert not await b.put("network", "here", KEEP)
        b.scope.get(Approval).set_policy(b.agent.session, "never")
        assert (await b.kept("network"), await b.kept("network", child)) == ([], [])
    (other := tmp_path / "other").mkdir()
    async with sandboxed(other) as b:
        assert (await b.kept("network"), await b.kept("port")) == (["anywhere"], [])
        assert not await b.put("network", "anywhere", KEEP)
        Path(os.environ["DSH_HOME"], "storage/approvals.json").unlink()
        assert await b.kept("network") == []


async def test_an_approval_for_the_session_ends_with_its_mode(sandboxed):
    remember = Answer("allowed-once", remember=True)
    async with sandboxed() as b:
        b.scope.get(SandboxPolicy).set_mode(b.agent.session, "workspace-write")
        for asked in (True, False):
            assert await b.put("bash", "touch x", remember) is asked
            assert await b.put("network", "example.com", remember) is asked
        b.scope.get(SandboxPolicy).set_mode(b.agent.session, "read-only")
        assert await b.put("bash", "touch x", remember)
        assert not await b.put("network", "example.com", remember)
