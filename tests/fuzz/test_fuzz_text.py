"""Text from programs, pages and models, on its way to a screen or a prompt."""

import json
import re

import pytest

from dsh_chat._blocks import Blocks
from dsh_chat._markdown import markdown_lines
from dsh_llm_chat._think_tags import ThinkTags
from dsh_spill._folding import folded, unfolded
from dsh_spill._screen import on_screen
from dsh_terminal_bash._display import Display
from dsh_tool_web._markdown import convert
from dsh_web_ui._markdown import markdown_nodes

TERMINAL = (
    "$ ls\r\n\x1b[1;31mé中\x1b[0m\t|\b\x1b[2A\x1b[3C\x1b[K\x1b]0;title\x07\x1b[6n\x1b[?1049h"
    "\x1b[2;5r\x1b[3;4H\x1b[2L\x1b[2@\x1b[2P\x1b[2S\x1b7x\x1b8\x1bM\x1b[2J"
).encode()
HTML = (
    '<!doctype html><h1>T</h1><ol start="2"><li><a href="/a?b">x&amp;&#38;</a></li></ol>'
    '<table><tr><th colspan="2">h<td><img src="i" alt="a"></table><![CDATA[x]]><!-- c -->'
    "<blockquote><pre><code>a`b</code></pre><dl><dt>a<dd>b</dl><br><video src=v></blockquote>"
)
MARKDOWN = (
    "# T\n\n1. a *b* `c` [d](e) ![f](g)\n   - > q\n\n| a | b |\n|---|:-:|\n| 1 | 2 |\n\n"
    "```python\nx = 'a'\n```\n\n---\n~~s~~ <b>\n"
)


def test_terminal_output(fuzz):
    for attempt in fuzz(60):
        with attempt:
            data = attempt.damaged(TERMINAL)
            whole, split = Display(6, 20), Display(6, 20)
            whole.feed(data)
            for chunk in attempt.chunks(data):
                split.feed(chunk)
            assert "".join(whole.transcript.lines()) == "".join(split.transcript.lines())
            whole.resize(attempt.random.randint(1, 9), attempt.random.randint(1, 30))
            screen = whole.grid.look()
            assert not re.search(
                "[\0-\x08\x0a-\x1f]", "".join([*screen.lines, *whole.transcript.lines()])
            )


def test_a_web_page(fuzz):
    for attempt in fuzz(60):
        with attempt:
            page = "<p>First</p>" + attempt.text(HTML)
            assert "First" in convert("markdown", "http://127.0.0.1/", page)


def test_the_chats_markdown(fuzz):
    for attempt in fuzz(30):
        with attempt:
            blocks, width = Blocks(), attempt.random.choice([1, 10, 80])
            for piece in [*blocks.feed(attempt.text(MARKDOWN)), *blocks.finish()]:
                drawn = "".join(markdown_lines(piece, width))
                assert not re.search(r"[\0-\x08\x0a-\x1f]", re.sub(r"\x1b\[[\d;]*m", "", drawn))


def elements(nodes):
    for node in (each for each in nodes if not isinstance(each, str)):
        yield node
        yield from elements(node[2])


def test_the_pages_markdown_links_only_to_the_web_and_loads_nothing(fuzz):
    sample = MARKDOWN + "[a](javascript:b) <https://a.test> [c]\n\n[c]: data:d\n- [x] <img src=e>\n"
    known = {"href", "title", "start", "style", "checked", "className"}
    for attempt in fuzz(60):
        with attempt:
            nodes = json.loads(json.dumps(markdown_nodes(attempt.text(sample))))
            for tag, properties, _ in elements(nodes):
                assert tag not in ("img", "script", "iframe")
                assert properties.keys() <= known
                assert re.match("(?i)https?://|mailto:", properties.get("href", "http://"))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param(lambda n: "a" * n, 500_000, id="characters"),
        pytest.param(lambda n: "> " * (n - 1) + "a", 40, id="levels"),
        pytest.param(lambda n: f"[a]: {'b' * 10_000}\n\n" + "[a] " * n, 200, id="addresses"),
        pytest.param(lambda n: "!" * (n - 1), 200_000, id="steps", marks=pytest.mark.slow),
    ],
)
def test_the_limits_of_the_pages_markdown(text, limit):
    assert markdown_nodes(text(limit))[0][1] == {}
    assert markdown_nodes(past := text(limit + 1)) == [("p", {"className": "plain"}, [past])]


def test_where_reasoning_in_tags_is_split_changes_nothing(fuzz):
    def sorted_out(pieces):
        reasoning, text = [], []
        tags = ThinkTags(reasoning.append, text.append)
        for piece in pieces:
            tags.add(piece.decode("latin-1"))
        tags.flush()
        return "".join(reasoning), "".join(text)

    for attempt in fuzz(200):
        with attempt:
            data = b"<think>" + attempt.damaged(b"a < b</thin</think>\n\nSo <think>c</think>")
            assert sorted_out(attempt.chunks(data)) == sorted_out([data])


def test_a_commands_output_is_cleaned_and_folded_without_loss(fuzz):
    for attempt in fuzz(100):
        with attempt:
            output = attempt.text(TERMINAL.decode() + "again\nand again\n" * 12)
            shown = on_screen(output)
            assert ("\x1b" in shown, len(shown) <= 2 * len(output) + 1000) == (False, True)
            assert unfolded("\n".join(line.text for line in folded(shown.split("\n")))) == shown
