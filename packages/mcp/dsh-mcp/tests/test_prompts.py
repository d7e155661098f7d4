"""A server's prompts, and the words that fill their arguments."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_kernel import DshError, Mount
from dsh_mcp import McpConfig, mcp
from dsh_mcp._prompts import arguments_for
from dsh_mcp._results import Prompt

REVIEW = Prompt("review", "", {"file": True, "focus": False})


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("a.py", {"file": "a.py"}),
        ("a.py what's slow,\nand why", {"file": "a.py", "focus": "what's slow,\nand why"}),
        (r'"C:\My Files\a.py" x=1', {"file": r"C:\My Files\a.py", "focus": "x=1"}),
        ("focus='the style' a.py", {"file": "a.py", "focus": "the style"}),
        ("'' \"a\" or b", {"file": "", "focus": '"a" or b'}),
    ],
)
def test_words_fill_the_arguments(typed, expected):
    assert arguments_for("review", REVIEW, typed) == expected


@given(st.data(), st.lists(st.text(st.characters(exclude_characters='"')), min_size=1, max_size=4))
def test_quoted_values_arrive_as_typed_in_any_order(data, values):
    wanted = dict(zip(["a", "ab", "file-name", "é"], values, strict=False))
    prompt = Prompt("p", "", dict.fromkeys(wanted, True))
    named = data.draw(st.lists(st.sampled_from([*wanted]), unique=True))
    words = [f'{name}="{wanted[name]}"' for name in named]
    words += [f'"{value}"' for name, value in wanted.items() if name not in named]
    assert arguments_for("p", prompt, " ".join(words)) == wanted


@given(st.text("xy \"'=\\\n"), st.integers(1, 3))
def test_no_typed_letter_is_lost(typed, count):
    found = arguments_for("p", Prompt("p", "", dict.fromkeys("abc"[:count], False)), typed)
    assert [*filter(str.isalpha, "".join(found.values()))] == [*filter(str.isalpha, typed)]


def test_a_missing_argument_is_named():
    with pytest.raises(DshError, match=r"It needs file. Type: /review FILE \[FOCUS\]"):
        arguments_for("review", REVIEW, "focus=style")


@pytest.mark.parametrize("transport", ["http", "stateless", "sse"])
async def test_a_prompt_joins_the_line_that_names_it(bench, sdk, transport):
    with sdk.serving(transport) as url:
        config = McpConfig(url=url, transport="sse" if transport == "sse" else "http")
        async with bench(Mount("notes", mcp, config)) as b:
            await b.say("/mcp__notes__review a.py the style", "Fine.")
    line, prompt = b.model.requests[-1].messages
    assert (line.source.kind, prompt.source.kind) == ("user", "plugin")
    assert prompt.text.endswith("Review <a.py> for <the style>.")


async def test_a_prompt_that_cannot_be_had_does_not_reach_the_model(bench, sdk, deaf_address):
    down = Mount("down", mcp, McpConfig(url=deaf_address))
    with sdk.serving() as url:
        async with bench(Mount("notes", mcp, McpConfig(url=url)), down) as b:
            assert 'Did you mean "mcp__notes__review"' in str(await b.say("/mcp__notes__reviw x"))
            assert '"down" is not connected' in str(await b.say("/mcp__down__review x"))
            assert b.model.requests == []
            await b.say("/mcp__notes__count is the tool to use", "Fine.")
            assert len(b.model.requests) == 1
