"""Markdown, diffs and output, as trees."""

import json
import random
import subprocess

import pytest

from dsh_web_ui import _markdown
from dsh_web_ui._colours import code_lines, lexer_for, terminal_nodes
from dsh_web_ui._diffs import coloured, files_of, lines_of
from dsh_web_ui._entries import remark
from dsh_web_ui._markdown import Stream, markdown_nodes

PIECES = [
    *(
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "  ",
        "    ",
        "\t",
        "word",
        "*",
        "_",
        "`",
        "#",
        "# ",
        "é\0",
    ),
    *("- ", "1. ", "> ", "```", "```py\n", "~~~", "---", "===", "| a | b |\n", "|-|-|\n", "[x] "),
    *("<b>", "[a](javascript:b)", "[a](https://example.com)", "\\"),
]


def text_of(nodes):
    return "".join(node if isinstance(node, str) else text_of(node[2]) for node in nodes)


def test_a_streamed_answer_ends_as_the_whole_is_drawn():
    for seed in range(150):
        chance = random.Random(seed)
        text = "".join(chance.choices(PIECES, k=40))
        stream, done, at = Stream(), [], 0
        while at < len(text):
            drawn = stream.add(text[at : (at := at + chance.randint(1, 9))])
            done += drawn.done
        assert done + drawn.open == markdown_nodes(text), repr(text)
        assert '"href": "j' not in json.dumps(done)


@pytest.mark.parametrize("start", ["", "```\n"])
@pytest.mark.parametrize("piece", ["word ", "- an item\n", "A paragraph.\n\n", "a\r"])
def test_what_a_stream_parses_is_in_line_with_its_length(monkeypatch, start, piece):
    parsed, shown, stream = [], "", Stream()
    monkeypatch.setattr(_markdown, "_SHORT_BLOCK", 100)
    parse = _markdown._parse
    monkeypatch.setattr(_markdown, "_parse", lambda text: parsed.append(len(text)) or parse(text))
    done, pieces = "", [start, *[piece * 4] * 150]
    for each in pieces:
        drawn = stream.add(each)
        done += text_of(drawn.done)
        shown = shown + drawn.raw if drawn.open is None else text_of(drawn.open)
    assert sum(parsed) < 8 * len("".join(pieces))
    assert (done + shown).count(piece.strip("-. \r\n")) == 600


@pytest.mark.parametrize("text", ["> " * 200 + "deep", "- " * 200 + "deep", "deep " * 120_000])
def test_text_past_the_parsers_limits_is_shown_as_it_was_written(text):
    assert text_of(markdown_nodes(text)) == text


@pytest.mark.parametrize("language", ["python", "console", "robotframework", "html", "diff"])
def test_colours_never_change_the_code(language):
    for code in ("", "\n\n$ ls\r\n\ufeff\t<a 'b\n", "x" * 2000):
        assert "\n".join(map(text_of, code_lines(code, lexer_for(language=language)))) == code


def test_output_keeps_its_colours_and_no_other_control():
    output = "\x1b[1;32mok\nstill\x1b[0m\x1b[2K\r\n\x1b]8;;javascript:a\x1b\\b\x01\u202e"
    nodes = terminal_nodes(output)
    assert text_of(nodes) == "ok\nstill\nb\\x01\\u202e"
    green = {"style": {"color": "var(--ansi-2)", "fontWeight": "bold"}}
    assert ("span", green, ["still"]) in nodes
    assert "javascript" not in json.dumps(nodes)
    assert len(text_of(terminal_nodes(f"\x1b[{'1' * 9000}m"))) < 5000


@pytest.mark.parametrize(
    ("advice", "shown"),
    [
        ("Choose another with --model.", "Choose another with /model."),
        ("For the profile's, pass --model a/b-1.5.", "For the profile's, pass /model."),
        ("Run `dsh login openai` now", "Run /login now"),
        ("Replace it: dsh login openai", "Replace it: /login"),
        (
            "To run unconfined, pass --permission danger-full-access.",
            "To run unconfined, pass /permission.",
        ),
        ("Run `dsh trust --revoke`, or --models", "Run `dsh trust --revoke`, or --models"),
    ],
)
def test_advice_names_the_pages_own_commands(advice, shown):
    assert text_of(remark(advice)["nodes"]) == shown


def test_gits_diff_is_read_by_file_and_line(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "core.quotepath=false", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True
        ).stdout.decode()

    (tmp_path / "b").mkdir()
    before = {"b/a b.py": "1\n-- x\n3", "gone": "g\n", "old": "same\n" * 9, "bin": "\0"}
    after = {
        "b/a b.py": "1\r\n++ y\ndiff --git a/x b/x\n3",
        "né": "same\n" * 9,
        "bin": "\0\0",
        'em"p\tté': "",
    }
    git("init", "-q")
    trees = []
    for files in (before, after):
        git("rm", "-rfq", "--ignore-unmatch", ".")
        (tmp_path / "b").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        git("add", ".")
        trees.append(git("write-tree").strip())
    first, *_ = files = files_of(git("diff", "-M", *trees) * 2)
    assert [file[:4] for file in files] == [
        ("b/a b.py", "", 3, 2),
        ("bin", "binary or very large", 0, 0),
        ('em"p\tté', "new", 0, 0),
        ("gone", "deleted", 0, 1),
        ("né", "moved from old", 0, 0),
    ]
    lines = coloured(list(lines_of(first.hunks)), first.path)
    assert [(e["sign"], e["old"], e["new"], text_of(e["nodes"])) for e in lines[1:-1]] == [
        ("-", 1, None, "1"),
        ("-", 2, None, "-- x"),
        ("+", None, 1, "1"),
        ("+", None, 2, "++ y"),
        ("+", None, 3, "diff --git a/x b/x"),
        (" ", 3, 4, "3"),
    ]
