"""Text from programs, pages and models, on its way to a screen or a prompt."""

import re

from dsh_chat._blocks import Blocks
from dsh_chat._markdown import markdown_lines
from dsh_terminal_bash._display import Display
from dsh_tool_web._markdown import convert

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
