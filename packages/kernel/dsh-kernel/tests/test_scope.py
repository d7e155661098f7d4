import inspect
import subprocess
import sys
import textwrap
import threading

import anyio
import anyio.lowlevel
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_kernel import (
    BlockingCalls,
    Config,
    DshError,
    Event,
    Events,
    Mount,
    PlanError,
    PluginError,
    Registry,
    Scope,
    Service,
    Slot,
    Swap,
    Waterfall,
    _plugin_task,
    _tasks,
    open_scope,
    plan,
    plugin,
    provider,
    task_group,
)


class Disk(Service):
    pass


class Shell(Service):
    pass


class Clock(Service):
    pass


@pytest.fixture
def log():
    return []


def traced(log, slot, provides=None, *needs, label=None, world=None):
    """A plugin that logs its start, and after an await its stop."""

    async def body(**_):
        log.append(f"+{label or slot}")
        async with task_group():
            yield provides() if provides else None
        await anyio.lowlevel.checkpoint()
        log.append(f"-{label or slot}")

    body.__annotations__ = {f"need{n}": need for n, need in enumerate(needs)}
    keyword = inspect.Parameter.KEYWORD_ONLY
    body.__signature__ = inspect.Signature(
        [inspect.Parameter(n, keyword) for n in body.__annotations__]
    )
    return Mount(slot, provider(provides, world=world)(body) if provides else plugin(body))


@pytest.fixture
def stack(log):
    return [
        traced(log, "tool", None, Shell),
        traced(log, "shell", Shell, Disk),
        traced(log, "clock", Clock),
        traced(log, "disk", Disk),
    ]


async def test_providers_start_first_and_stop_last_even_when_cancelled(log, stack):
    with anyio.CancelScope() as outer:
        async with open_scope(*stack):
            outer.cancel()
            await anyio.sleep_forever()
    assert log == ["+clock", "+disk", "+shell", "+tool", "-tool", "-shell", "-disk", "-clock"]


@given(st.permutations(range(4)))
def test_any_order_of_slots_plans_providers_first(order):
    mounts = [
        traced([], "disk", Disk),
        traced([], "shell", Shell, Disk),
        traced([], "clock", Clock, Shell | None),
        traced([], "tool", None, Clock),
    ]
    assert plan([mounts[n] for n in order]) == mounts


def test_every_problem_is_reported_before_any_effect(log):
    with pytest.raises(PlanError) as caught:
        plan(
            [
                traced(log, "a", Disk, Shell, world="local"),
                traced(log, "b", Shell, Disk, world="ssh"),
                traced(log, "c", Disk, Clock),
            ]
        )
    for problem in (
        "Nothing provides Clock for [c]",
        "which [a] already",
        "[a] in local; [b] in ssh",
        "need each other",
    ):
        assert problem in str(caught.value)
    assert (log, caught.value.missing) == ([], (Clock,))


def test_a_signature_that_is_no_manifest_is_refused():
    async def untyped(thing):
        yield

    async def never_yields():
        pass

    with pytest.raises(TypeError, match=r"untyped\(thing\)"):
        plugin(untyped)
    with pytest.raises(TypeError, match="yield"):
        plugin(never_yields)


async def test_a_plugin_gets_its_config_slot_and_optional_needs():
    class Settings(Config):
        size: int = 1

    seen = []

    @plugin
    async def curious(config: Settings, slot: Slot, clock: Clock | None):
        seen.append((config.size, slot, clock))
        yield

    async with open_scope(Mount("a", curious), Mount("b", curious, Settings(size=2))):
        assert seen == [(1, "a", None), (2, "b", None)]


async def test_a_swap_restarts_only_dependents_in_every_scope(log, stack):
    async with open_scope(*stack) as root:
        child = root.child()
        await child.mount(traced(log, "mine", None, Shell), traced(log, "other", None, Clock))
        old = root.get(Disk)
        log.clear()
        async with anyio.create_task_group() as elsewhere:
            elsewhere.start_soon(root.swap, Swap([traced(log, "disk", Disk, label="disk2")]))
        assert log == ["-mine", "-tool", "-shell", "-disk", "+disk2", "+shell", "+tool", "+mine"]
        assert child.get(Disk) is root.get(Disk) is not old


async def test_a_failed_swap_brings_the_old_plan_back(log, stack):
    @provider(Disk)
    async def broken():
        raise DshError("NO_DISK", "it is unplugged")
        yield

    async with open_scope(*stack) as root:
        log.clear()
        with pytest.raises(
            PluginError, match=r"\[disk\] failed to start: it is unplugged"
        ) as caught:
            await root.swap(Swap([Mount("disk", broken)]))
        assert caught.value.code == "NO_DISK"
        assert log == ["-tool", "-shell", "-disk", "+disk", "+shell", "+tool"]
        with pytest.raises(PlanError):
            await root.swap(Swap(remove=["disk"]))
        assert len(log) == 6


async def test_a_plugin_can_ask_for_its_own_replacement(log):
    @plugin
    async def restless(scope: Scope):
        scope.request_swap(Swap([traced(log, "slot")]))
        yield

    async with open_scope(Mount("slot", restless)):
        await anyio.wait_all_tasks_blocked()
        assert log == ["+slot"]


async def test_a_cancelled_start_leaves_nothing(log):
    @plugin
    async def slow():
        outer.cancel()
        await anyio.sleep_forever()
        yield

    with anyio.CancelScope() as outer:
        async with open_scope(traced(log, "disk", Disk), Mount("slow", slow)):
            log.append("body")
    assert log == ["+disk", "-disk"]


async def test_a_crash_stops_dependents_and_says_why(log, caplog):
    crash = anyio.Event()

    @provider(Disk)
    async def failing():
        async def fail():
            await crash.wait()
            raise OSError("head crash")

        async with task_group() as tasks:
            tasks.start_soon(fail)
            yield Disk()

    mounts = Mount("disk", failing), traced(log, "shell", Shell, Disk), traced(log, "clock", Clock)
    async with open_scope(*mounts) as root:
        crash.set()
        while root.find(Disk):
            await anyio.lowlevel.checkpoint()
        assert (log[2:], root.find(Shell)) == (["-shell"], None)
        assert [mount.slot for mount in root.mounts] == ["clock"]
    assert "[disk] crashed: OSError: head crash" in caplog.text


async def test_teardown_errors_are_gathered_and_a_stuck_plugin_is_cut_off(log, monkeypatch):
    monkeypatch.setattr(_plugin_task, "STOP_SECONDS", 0.05)

    @plugin
    async def stuck():
        yield
        await anyio.sleep_forever()

    @plugin
    async def clumsy():
        yield
        raise ValueError("dropped it")

    @plugin
    async def tidy():
        yield
        log.append("tidied")

    with pytest.raises(ExceptionGroup) as caught:
        async with open_scope(Mount("tidy", tidy), Mount("stuck", stuck), Mount("clumsy", clumsy)):
            pass
    assert [error.slot for error in caught.value.exceptions] == ["clumsy", "stuck"]
    assert log == ["tidied"]


async def test_a_child_shadows_closes_first_and_cannot_half_move_a_world(log):
    world = traced(log, "disk", Disk, world="local"), traced(log, "shell", Shell, Disk)
    async with open_scope(*world) as root:
        child = root.child()
        with pytest.raises(PlanError, match=r"\[shell\] would stay"):
            await child.mount(traced(log, "disk", Disk, world="ssh"))
        await child.mount(traced(log, "shell", Shell, Disk, label="own"))
        assert child.get(Shell) is not root.get(Shell)
        assert child.get(Disk) is root.get(Disk)
    assert log[-3:] == ["-own", "-shell", "-disk"]
    with pytest.raises(DshError, match="closed"):
        root.child()


async def test_listener_order_survives_restarts_and_children():
    path = Waterfall[list, list]("path")

    def signing(slot):
        @plugin
        async def sign(events: Events):
            with events.around(path, lambda names, rest: rest([*names, slot])):
                yield

        return Mount(slot, sign)

    async def arrive(names):
        return names

    async with open_scope(signing("policy")) as root:
        child, sibling = root.child(), root.child()
        await child.mount(signing("child"))
        await sibling.mount(signing("sibling"))
        await root.mount(signing("metrics"))
        await root.swap(Swap([signing("policy")]))
        assert await child.events.run(path, [], arrive) == ["policy", "metrics", "child"]


async def test_next_works_once():
    async def twice(value, rest):
        await rest(value)
        await rest(value)

    events, flow = Events(), Waterfall("flow")
    with events.around(flow, twice), pytest.raises(RuntimeError, match="twice"):
        await events.run(flow, 0, anyio.sleep)


def test_a_failing_observer_is_logged_and_the_rest_run(caplog):
    events, tick, seen = Events(), Event[int]("tick"), []
    with events.on(tick, lambda n: 1 / n), events.on(tick, seen.append):
        events.emit(tick, 0)
    events.emit(tick, 1)
    assert seen == [0]
    assert "ZeroDivisionError" in caplog.text


def test_the_nearest_name_wins_and_a_duplicate_raises():
    parent = Registry("DUPLICATE")
    child = parent.layer()
    with parent.add("a", 1), parent.add("b", 2), child.add("a", 3):
        assert (dict(parent), dict(child)) == ({"a": 1, "b": 2}, {"a": 3, "b": 2})
        with pytest.raises(DshError, match="already"), child.add("a", 4):
            pass
    assert not child


async def test_blocking_calls_leave_the_loop_unless_the_last_was_brief(monkeypatch):
    calls = BlockingCalls()

    async def on_the_loop(brief):
        monkeypatch.setattr(_tasks, "_BRIEF_SECONDS", 60 if brief else 0)
        return await calls.run(threading.get_ident) == threading.get_ident()

    briefness = [True, True, False, True]
    assert [await on_the_loop(brief) for brief in briefness] == [False, True, True, False]


def test_mypy_checks_what_the_kernel_is_given(tmp_path):
    source = """\
        from collections.abc import AsyncIterator
        from abc import abstractmethod
        from dsh_kernel import Scope, Service, provider
        class Shell(Service):
            @abstractmethod
            def run(self) -> int: ...
        def use(scope: Scope) -> int:
            scope.get("shell")
            scope.get(Shell).rnu()
            return scope.get(Shell).run()
        @provider(Shell)
        async def wrong() -> AsyncIterator[int]:
            yield 1
    """
    (tmp_path / "use.py").write_text(textwrap.dedent(source))
    argv = [sys.executable, "-m", "mypy", "--strict", "use.py"]
    report = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    assert {line.split(":")[1] for line in report.splitlines() if ": error" in line} == {
        "8",
        "9",
        "11",
    }


def test_an_async_observer_is_refused():
    async def listener(_):
        pass

    with pytest.raises(TypeError, match="never awaited"):
        Events().on(Event("ping"), listener)


async def test_a_lone_failure_to_stop_is_raised_as_itself():
    @plugin
    async def clumsy():
        yield
        raise ValueError("dropped it")

    with pytest.raises(PluginError, match="dropped it"):
        async with open_scope() as root:
            await root.child().mount(Mount("clumsy", clumsy))
