from abc import abstractmethod
from itertools import permutations

import anyio
import pytest

from dsh_kernel import (
    Layered,
    Mount,
    PlanError,
    PluginError,
    Service,
    Swap,
    Wrapper,
    open_scope,
    plan,
    plugin,
    provided,
    provider,
    serving,
    task_group,
    wrapper,
)


class Disk(Service):
    size = 0

    @abstractmethod
    def read(self): ...

    def read_twice(self):
        return [self.read(), self.read()]

    def kind(self):
        return "any"


class Clock(Service):
    pass


class Real(Disk):
    def __init__(self, text):
        self.text, self.size = text, 7

    def read(self):
        return self.text

    def kind(self):
        return "real"


def disk(text="x", world=None):
    @provider(Disk, world=world)
    async def real():
        yield Real(text)

    return Mount("disk", real)


def marking(mark):
    class Marked(Wrapper[Disk]):
        def read(self):
            return f"{mark}({super().read()})"

    @wrapper(Disk)
    async def marked(inner: Disk):
        yield Marked(inner)

    return Mount(mark, marked)


def reader(seen):
    @plugin
    async def reading(disk: Disk):
        seen.append(disk.read())
        yield

    return Mount("reader", reading)


async def test_consumers_get_the_outermost_wrapper_in_any_order_of_slots():
    seen = []
    for mounts in permutations([disk(), marking("a"), marking("b"), reader(seen)]):
        inner, outer = (mount.slot for mount in mounts if mount.plugin.wraps)
        async with open_scope(*mounts) as scope:
            assert seen.pop() == scope.get(Disk).read() == f"{outer}({inner}(x))"


async def test_what_is_not_overridden_is_the_providers_own():
    async with open_scope(disk(), marking("a"), marking("b")) as scope:
        wrapped = scope.get(Disk)
    assert (wrapped.kind(), wrapped.size, wrapped.text) == ("real", 7, "x")
    assert wrapped.read_twice() == ["b(a(x))"] * 2


async def test_wrappers_follow_swaps():
    seen = []
    async with open_scope(disk(), marking("a"), reader(seen)) as scope:
        await scope.swap(Swap([disk("y")]))
        await scope.swap(Swap([marking("b")]))
        await scope.swap(Swap(remove=["a"]))
        await scope.swap(Swap(remove=["b"]))
        assert seen == ["a(x)", "a(y)", "b(a(y))", "b(y)", "y"]
        assert scope.get(Disk).read() == "y"


async def test_a_child_wraps_for_itself_alone():
    async with open_scope(disk(), marking("a")) as scope:
        await (child := scope.child()).mount(marking("b"))
        await scope.swap(Swap([disk("y")]))
        assert child.child().get(Disk).read() == "b(a(y))"
        assert scope.get(Disk).read() == "a(y)"


async def test_the_service_is_not_offered_bare_while_its_wrapper_starts_or_after_it_crashed():
    found, crash = [], anyio.Event()

    @wrapper(Disk)
    async def guard(inner: Disk):
        async def fail():
            await crash.wait()
            raise RuntimeError("down")

        found.append(scope.find(Disk))
        async with task_group() as tasks:
            tasks.start_soon(fail)
            yield Wrapper[Disk](inner)

    async with open_scope() as scope:
        await scope.mount(disk(), Mount("guard", guard))
        crash.set()
        with anyio.fail_after(30):
            while len(scope.mounts) > 1:
                await anyio.lowlevel.checkpoint()
        await anyio.wait_all_tasks_blocked()
        assert [*found, scope.find(Disk)] == [None, None]


async def test_each_layer_of_a_service_is_wrapped():
    class Names(Layered):
        def __init__(self, depth=0):
            self.depth = depth

        def layer(self):
            return Names(self.depth + 1)

        def name(self):
            return str(self.depth)

    class Loud(Wrapper[Names]):
        def name(self):
            return self.inner.name() + "!"

    @wrapper(Names)
    async def loud(inner: Names):
        yield Loud(inner)

    async with open_scope(Mount("names", provided(Names, Names())), Mount("loud", loud)) as scope:
        assert scope.child().child().get(Names).name() == "2!"
        await (child := scope.child()).mount(Mount("louder", loud))
        assert child.get(Names).name() == "1!!"


def test_a_wrapper_does_not_hide_a_split_world():
    @provider(Clock, world="there")
    async def clock():
        yield Clock()

    plan([disk(world="there"), marking("a"), Mount("clock", clock)])
    with pytest.raises(PlanError, match=r"\[disk\] in here; \[clock\] in there"):
        plan([disk(world="here"), marking("a"), Mount("clock", clock)])


def test_a_part_of_a_plan_keeps_its_wrappers():
    planned = plan([reader([]), marking("a"), disk()])
    assert [mount.slot for mount in serving([Disk], planned)] == ["disk", "a"]


async def test_mistakes_are_named():
    with pytest.raises(PlanError, match=r"Nothing provides Disk for \[a\]"):
        plan([marking("a")])
    with pytest.raises(TypeError, match=r"Typo\.raed overrides nothing"):

        class Typo(Wrapper[Disk]):
            def raed(self): ...

    with pytest.raises(TypeError, match="must take the Disk that it wraps"):

        @wrapper(Disk)
        async def takes_none():
            yield Real("")

    @wrapper(Disk)
    async def yields_none(inner: Disk):
        yield

    with pytest.raises(PluginError, match="it must yield a Disk"):
        async with open_scope(disk(), Mount("none", yields_none)):
            pass
