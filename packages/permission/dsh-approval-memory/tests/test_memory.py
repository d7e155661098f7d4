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


PREFIX = Answer("allowed-once", keep=True, as_prefix=True)
CACHE = {"sandbox_grants": ["write:~/.cache", "read:~/.npmrc"]}


async def offered(b, command, answer=Answer("rejected"), *, rule=None, reason=None, **rights):  # noqa: B008
    """The prefix that a person is offered, or `False` if nobody is asked."""
    prefixes = []

    async def respond(request, _):
        prefixes.append(request.prefix)
        return answer

    arguments = {"command": command, "justification": command, **(rights or CACHE)}
    flags = {"between_turns": True, "rule": rule, "widens_sandbox": not (rule or reason)}
    with b.agent.events.around(APPROVAL_REQUEST, respond):
        request = ApprovalRequest(b.agent, "bash", "1", arguments, reason or command, **flags)
        await b.scope.get(Approval).request(request)
    return prefixes[0] if prefixes else False


async def test_a_prefix_is_offered_only_where_it_says_what_will_run(sandboxed):
    expected = {
        "npm install left-pad": "npm install",
        "npm run build -- --watch": "npm run build",
        "cargo test 2>&1 | tail -n 20": "cargo test",
        "python3 -m pip install -e .": "python3 -m pip install",
        "uv run pytest -q": "uv run pytest",
        "./deploy.sh staging": "./deploy.sh",
        "git fetch a && git fetch b": "git fetch",
        **dict.fromkeys(["git", "git -C .. fetch", "npm exec x", "npm run", "uv run python a.py"]),
        **dict.fromkeys(["python3 -c 1", "bash a.sh", "rm -r a", "sudo npm install", "npx x"]),
        **dict.fromkeys(["npm ci && npm test", "npm ci $A", "A=1 npm ci", "npm ci > a", "npm '"]),
    }
    async with sandboxed() as b:
        assert {command: await offered(b, command) for command in expected} == expected


async def test_a_kept_prefix_gives_its_own_grant_and_no_more(sandboxed):
    async with sandboxed() as b:
        assert await offered(b, "npm install a", PREFIX) == "npm install"
        assert await offered(b, "npm install -D 'b' | tail -5") is False
        assert (
            await offered(b, "npm install", sandbox_grants=CACHE["sandbox_grants"][::-1]) is False
        )
        for command in ("npm installx", "npm test", "./npm install", "npm install; id"):
            assert await offered(b, command) is not False
        for tail in ("$(id)", "> ~/.bashrc", "| tail -5 ~/.ssh/id", "& id", "\nid", "*"):
            assert await offered(b, f"npm install {tail}") is None
        for other in (
            {"sandbox_permissions": "danger-full-access"},
            {"sandbox_grants": [*CACHE["sandbox_grants"], "write:~"]},
            {"workdir": "/", **CACHE},
            {"rule": "bash(npm *)"},
            {"reason": "A hook asks."},
        ):
            assert await offered(b, "npm install", **other) == "npm install"
        assert await offered(b, "npm install && npm test", PREFIX) == "npm test"
        assert await offered(b, "npm test a && npm install b") is False
        b.scope.get(SandboxPolicy).set_mode(b.agent.session, "workspace-write")
        assert await offered(b, "npm install") == "npm install"


@pytest.mark.parametrize("answer", [KEEP, PREFIX, Answer("allowed-once", remember=True)])
async def test_a_yes_to_a_rule_answers_neither_the_sandbox_nor_another_rule(sandboxed, answer):
    async with sandboxed() as b:
        assert await offered(b, "git push", answer, rule="bash") == "git push"
        assert await offered(b, "git push", rule="bash") is False
        assert await offered(b, "git push", rule="bash, bash(git push *)") == "git push"
        assert await offered(b, "git push") == "git push"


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
