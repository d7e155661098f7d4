import os
from pathlib import Path

import pytest

from dsh_approval import APPROVAL_REQUEST, Answer
from dsh_approval_broker import ApprovalConfig, approval_broker
from dsh_approval_memory import approval_memory
from dsh_kernel import Mount, Service, provider
from dsh_storage_json import storage_json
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


async def test_a_grant_holds_neither_remotely_nor_with_approvals_off(session):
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
