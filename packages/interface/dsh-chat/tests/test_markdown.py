"""Markdown that is drawn while it arrives."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_chat._blocks import MAX_PIECE, Blocks
from dsh_chat._markdown import markdown_lines

PARTS = ["word ", "\n", "\n\n", "\r\n", "```", "~~~", "- ", "1. ", "  ", "|a|b|\n", "|-|-|\n", "# "]


def pieces(text, size):
    blocks = Blocks()
    fed = (blocks.feed(text[start : start + size]) for start in range(0, len(text), size))
    return [piece for each in fed for piece in each] + blocks.finish()


def drawn(text, width=60):
    lines = (line for piece in pieces(text, 5) for line in markdown_lines(piece, width))
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))


@given(st.lists(st.sampled_from(PARTS)).map("".join), st.integers(1, 9))
def test_where_the_deltas_fall_changes_nothing(text, size):
    assert pieces(text, size) == pieces(text, len(text) + 1)


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        ("", "word "),
        ("", "word"),
        ("", "- word\n"),
        ("```\n", "word\n"),
        ("|a|\n|-|\n", "|word|\n"),
    ],
)
def test_no_piece_is_large_and_no_word_is_lost(opening, unit):
    cut = pieces(opening + unit * 20_000, 8)
    assert max(len(piece.text) for piece in cut) <= 3 * MAX_PIECE
    assert "".join(piece.text for piece in cut).count("word") == 20_000


def test_an_answer_keeps_its_shape():
    answer = (
        "# Plan\n\nFirst *this*:\n1. one\n2. two\n\n````py\nx = 1\n\n```\n````\nSee [it](a.md)."
    )
    assert drawn(answer) == (
        "\nPlan\n\nFirst this:\n 1 one\n 2 two\n\n  x = 1\n  \n  ```\n\nSee it (a.md)."
    )


@pytest.mark.parametrize(
    "text",
    ["Vec<word>", "<word>", "[1]: word", "1. a\n\n    word", "|a|\n|-|\n|" + "x" * 58 + " word|"],
)
def test_nothing_is_dropped(text):
    assert "word" in drawn(text)
