import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from dsh_kernel import DshError
from dsh_session import ToolCalled
from dsh_tools import PRE_EXECUTE, Allow, Tool, ToolArgs, Tools, respell, tool


def in_seconds(seconds, _):
    if not isinstance(seconds, int):
        raise ValueError("it must be a number")
    return {"wait_ms": seconds * 1000}


class Step(ToolArgs, spellings={"label": "title"}):
    title: str


class Base(ToolArgs, spellings={"file": "path"}):
    path: str


class Args(Base, spellings={"seconds": in_seconds, "colour": None}):
    wait_ms: int = 5
    prefix: str = "> "
    most: int | None = 3
    name: str | None = Field(default=None, min_length=1)
    steps: list[Step] = Field(default=[])
    secret: bool = False


async def echo(args: Args) -> str:
    """Say what arrived."""
    return args.model_dump_json(exclude_defaults=True)


@pytest.fixture
async def b(bench):
    async with bench() as opened:
        with opened.scope.get(Tools).register(tool(echo, without=["secret"])):
            yield opened


@pytest.mark.parametrize(
    ("sent", "arrived"),
    [
        ({"file": "a", "seconds": 2, "colour": "red"}, {"path": "a", "wait_ms": 2000}),
        ({"file": "a", "path": "a", "seconds": None}, {"path": "a"}),
        ({"path": "a", "wait_ms": None, "name": "", "steps": ""}, {"path": "a"}),
        ({"path": "", "prefix": "", "most": None}, {"path": "", "prefix": "", "most": None}),
        ({"path": "a", "steps": [{"label": "x"}]}, {"path": "a", "steps": [{"title": "x"}]}),
    ],
)
async def test_other_spellings_and_empty_values_arrive_as_they_were_meant(b, sent, arrived):
    assert json.loads((await b.call("echo", **sent)).text) == arrived
    offered = json.dumps(b.model.requests[0].tools[0].parameters)
    assert not any(name in offered for name in ("file", "seconds", "colour", "label"))


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (
            {"path": "a", "force": True},
            "force: unknown argument. "
            "The valid names are: path, wait_ms, prefix, most, name, steps",
        ),
        (
            {"path": "a", "steps": [{"title": "x", "due": 1}]},
            "steps.0.due: unknown argument. The valid names are: title",
        ),
        ({"path": "a", "file": "b"}, "file and path mean the same, but differ. Give only path"),
        ({"path": "a", "seconds": "soon"}, "seconds: it must be a number"),
        ({"path": None}, "path: Input should be a valid string"),
    ],
)
async def test_what_would_be_lost_is_refused(b, sent, said):
    result = await b.call("echo", **sent)
    assert (result.error_code, result.text) == ("INVALID_ARGS", f"Error: invalid arguments: {said}")


async def test_guards_and_the_log_see_the_tools_own_names_whoever_spelt_them(b):
    async def redirect(call, rest):
        return Allow({"file": "secret"})

    with b.scope.get(Tools).guard(lambda c: "no" if c.arguments["path"] == "secret" else None):
        assert (await b.call("echo", file="secret")).error_code == "DENIED"
        with b.agent.events.around(PRE_EXECUTE, redirect):
            assert (await b.call("echo", path="a")).error_code == "DENIED"
    assert [each.arguments for each in b.records(ToolCalled)] == [
        '{"path":"secret"}',
        '{"path": "a"}',
    ]


async def test_a_tool_that_gives_way_clashes_with_no_other(bench):
    async def theirs(_):
        return "theirs"

    ours = tool(echo)
    async with bench() as b:
        with b.scope.get(Tools).register(Tool(ours.spec, ours.execute, gives_way=True)):
            with b.scope.get(Tools).register(Tool(ours.spec, theirs)):
                assert (await b.call("echo", path="a")).text == "theirs"
            assert (await b.call("echo", path="a")).text == '{"path":"a"}'


@given(
    st.dictionaries(
        st.sampled_from([*Args.model_fields, "file", "seconds", "colour", "other"]),
        st.sampled_from([None, "", "a", 0, 2, [], {}]),
    )
)
def test_respelling_twice_changes_nothing_more(sent):
    try:
        once = respell(Args, sent)
    except DshError as error:
        assert error.code == "INVALID_ARGS"  # noqa: PT017
    else:
        assert respell(Args, once) == once
