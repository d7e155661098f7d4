"""Answers, as the page draws them."""

import json
import os
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from dsh_testing.model_server import say
from dsh_web_ui._markdown import markdown_nodes

CODE = 'def f():\n\treturn "<b>é"  # two spaces  \n\n\nf()'
INDENTED = "\n".join(f"   {line}" if line else "" for line in CODE.split("\n"))
ANSWER = f"""\
1. First
1. Run it:
   ```python
{INDENTED}
   ```
1. ```sh
   ls -l
   ```
1. After the fence

- [x] Done, _so_ ~~not~~ \\*plain\\*
- [ ] See https://example.com/a_(b), not setup.py or README.md

> | Quoted | Count |
> |---|--:|
> | {"words and " * 30} | 1,234,567.89 |

![A chart](https://example.com/leak?key=1)
[js](javascript:alert(1)) <javascript:alert(2)> [file](src/a.py)
"""
# Each is written for this test, to meet one section of the CommonMark specification.
SAMPLES = [
    "\ttabbed\n\n- a\n\n\t\tcode",
    "\\# no heading &amp; &#35; &bogus;",
    "***\n# One #\nTwo\n---\n###### Six",
    "~~~ js extra\n<a>\n```\n~~~\n\n```\n```",
    "[ref] and [other][REF]\n\n[ref]: https://example.com/a 'Title'",
    "> lazy\nline\n>> deeper\n\n> - item",
    "7) seven\n8) eight\n\n0. zero\n\n- loose\n\n- list\n  - tight\n  - one\n-",
    "`` a`b `` ***both*** *a **b** c* __init__ a_b_c",
    "hard  \nbreak\\\nand\nsoft <https://example.com> <me@example.com>",
    "[*rich* `link`](<https://example.com/a b>) [![alt *text*](/a.png)](/b) [empty]()",
]
# The parser's own HTML is read by the browser, apart from the page, and reduced in the same way.
OUTLINE = """(root) => {
    const outline = (node) => {
        if (node.nodeType === Node.TEXT_NODE) return node.data;
        const tag = node.localName, inner = () => [...node.childNodes].map(outline).join("");
        if (tag === "button") return "";
        const code = () => node.textContent.replace(/\\n$/, node.dataset.end ? "" : "\\n");
        const words = () => (node.alt ? `Image: ${node.alt}` : "Image");
        if (tag === "pre") return `<pre>${JSON.stringify(code())}</pre>`;
        if (tag === "img") return `<a ${node.getAttribute("src")}>${words()}</a>`;
        if (tag === "a") return `<a ${node.getAttribute("href") ?? node.title}>${inner()}</a>`;
        if (["div", "body"].includes(tag)) return inner();
        return `<${tag}${tag === "ol" ? ` ${node.start}` : ""}>${inner()}</${tag}>`;
    };
    return outline(root);
}"""
DRAW = f"""async (trees) => {{
    const {{ Markdown }} = await import("./markdown.js");
    return trees.map((nodes) => ({OUTLINE})(Markdown.of(nodes)));
}}"""
READ = f"""(pages) => pages.map((html) => {{
    const {{ body }} = new DOMParser().parseFromString(html, "text/html");
    for (const block of body.querySelectorAll("pre")) block.dataset.end = "newline";
    return ({OUTLINE})(body);
}})"""
LINES_OF = """(cell) => {
    const range = new Range();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
}"""
AROUND_BLOCKS = re.compile(r"\n*(</?(?:p|h\d|[uo]l|li|blockquote|hr|br|pre)\b[^>]*>)\n*")


def assert_drawn_as_parsed(web, sources):
    drawn = (
        web.start([]).tab().evaluate(DRAW, json.loads(json.dumps([*map(markdown_nodes, sources)])))
    )
    parser = MarkdownIt("gfm-like", {"html": False})
    parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
    parsed = web.blank_tab().evaluate(READ, [parser.render(source) for source in sources])
    for source, ours, theirs in zip(sources, drawn, parsed, strict=True):
        assert AROUND_BLOCKS.sub(r"\1", ours) == AROUND_BLOCKS.sub(r"\1", theirs), source


def test_each_kind_of_block_is_drawn_as_the_parser_reads_it(web):
    """`DSH_COMMONMARK_SPEC` may name the specification's spec.txt, to add its examples."""
    spec = Path(path).read_text() if (path := os.environ.get("DSH_COMMONMARK_SPEC")) else ""
    examples = re.findall(
        r"^`{32} example\n(.*?)^\.$", spec.replace("→", "\t"), re.MULTILINE | re.DOTALL
    )
    assert len(examples) > 600 or not spec
    assert_drawn_as_parsed(web, [*SAMPLES, *examples])


@pytest.mark.parametrize("is_streaming", [False, True])
def test_what_models_write(web, is_streaming):
    web.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = web.start([say(ANSWER).stalled() if is_streaming else ANSWER]).tab()
    page.set_viewport_size({"width": 400, "height": 800})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.send("Go")
    (page.shows if is_streaming else page.finishes)("file")
    texts = {
        "ol > li:last-child": ["After the fence"],
        "ol:has(> li:nth-child(4)) .keyword": ["def", "return"],
        "li:has(:checked) :is(em, s)": ["so", "not"],
        "li:has(input:not(:checked)) a": ["https://example.com/a_(b)"],
        "blockquote th": ["Quoted", "Count"],
        "p > a[href]": ["Image: A chart"],
    }
    for selector, expected in texts.items():
        expect(page.locator(f".markdown {selector}")).to_have_text(expected)
    page.shows("*plain*")
    page.shows("[js](javascript:alert(1)) <javascript:alert(2)>")
    number = page.locator("td:last-child")
    expect(number).to_have_css("text-align", "right")
    assert number.evaluate(LINES_OF) == 1
    for index, code in enumerate([CODE, "ls -l"]):
        page.locator(".code button").nth(index).click()
        expect(page.locator(".code button").nth(index)).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == code
    assert page.locator("html").evaluate("root => root.scrollWidth") == 400
    assert asked == []
