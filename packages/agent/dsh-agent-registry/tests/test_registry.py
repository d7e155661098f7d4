from contextlib import asynccontextmanager

import anyio
import pytest

from dsh_agent import AGENT_CREATED, AGENT_DISPOSED, AgentRegistry
from dsh_kernel import DshError, Mount, Swap, plugin
from dsh_llm import Message
from dsh_session import Session, SessionHeader, SessionPersistence, TurnEnded


@pytest.fixture
def registry(bench):
    @asynccontextmanager
    async def opened():
        async with bench() as b:
            agents = b.scope.get(AgentRegistry)

            def create(name="new", **options):
                return agents.create(b.agent.options, SessionHeader(id=name), **options)

            yield b, agents, create

    return opened


async def test_nobody_sees_an_agent_during_setup_and_input_waits_for_listeners(registry):
    order = []

    async def setup(scope):
        order.append(agents.get("new"))

    async def created(agent, rest):
        agent.followup(Message.from_user("early"))
        await anyio.wait_all_tasks_blocked()
        order.append((agents.get("new") is agent, len(b.model.requests)))

    async with registry() as (b, agents, create):
        b.model.replies.append("hello")
        with b.scope.events.around(AGENT_CREATED, created):
            handle = await create(setup=setup)
        await handle.agent.when_idle()
        assert (order, len(b.model.requests)) == ([None, (True, 0)], 1)


async def test_a_failed_creation_is_undone_and_its_announcement_matched(registry):
    disposed = []

    async def refuse(agent, rest):
        raise ValueError("not this one")

    async with registry() as (b, agents, create):
        events = b.scope.events
        with (
            events.around(AGENT_CREATED, refuse),
            events.on(AGENT_DISPOSED, disposed.append),
            pytest.raises(ValueError, match="not this one"),
        ):
            await create()
        assert ([agent.id for agent in disposed], agents.list()) == (["new"], [b.agent])
        assert (await agents.resume(b.agent.options, "new")).agent.id == "new"


async def test_of_two_creations_of_one_id_one_wins(registry):
    outcomes = []

    async def attempt():
        try:
            outcomes.append((await create()).agent.id)
        except DshError as error:
            outcomes.append(error.code)

    async with registry() as (_, _, create), anyio.create_task_group() as tasks:
        tasks.start_soon(attempt)
        tasks.start_soon(attempt)
    assert sorted(outcomes) == ["SESSION_ALREADY_EXISTS", "new"]


@pytest.mark.parametrize("ended_by", ["handle", "owner", "factory"])
async def test_teardown_stops_the_turn_then_the_scope_then_the_log(registry, ended_by):
    seen, asked = [], anyio.Event()

    @plugin
    async def witness(session: Session):
        yield
        seen.append(session.events[-1].record.reason.reason)

    async def hang(*_):
        asked.set()
        await anyio.sleep_forever()

    async with registry() as (b, agents, create):
        owner = b.scope.child()
        handle = await create(owner=owner, setup=lambda scope: scope.mount(Mount("w", witness)))
        b.model.replies.append(hang)
        handle.agent.followup(Message.from_user("go"))
        await asked.wait()
        unload = lambda: b.scope.swap(Swap(remove=["agent-loop"]))  # noqa: E731
        await {"handle": handle.dispose, "owner": owner.aclose, "factory": unload}[ended_by]()
        stored = await b.scope.get(SessionPersistence).inspect("new")
        assert (seen, agents.get("new")) == (["disposed"], None)
        assert isinstance(stored.events[-1].record, TurnEnded)
        await handle.dispose()


async def test_there_is_one_factory_slot(registry):
    async with registry() as (b, agents, create):
        with pytest.raises(DshError, match="already registered"):
            async with agents.set_factory(object()):
                pass
        await b.scope.swap(Swap(remove=["agent-loop"]))
        with pytest.raises(DshError, match="no agent factory"):
            await create()
