import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_spill import folded, on_screen, unfolded

CODES = ["31m", "0m", "K", "1K", "2K", "A", "2A", "3G", "2C", "D", "J", "?25l"]
MOVES = ["\r", "\n", "\b", *(f"\x1b[{code}" for code in CODES)]


@given(st.lists(st.sampled_from([*MOVES, "a", "long text", "é"]), max_size=30))
def test_the_screen_is_what_an_emulator_shows(pieces):
    output, screen = "\r" + "".join(pieces).lstrip("\n") + "\x1b[m", pyte.Screen(400, 40)
    pyte.Stream(screen).feed(output.replace("\n", "\r\n"))
    ours = "\n".join(line.rstrip() for line in on_screen(output).split("\n"))
    assert ours.rstrip() == "\n".join(line.rstrip() for line in screen.display).rstrip()


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("a\r\nb\tc\r\n", "a\r\nb\tc\r\n"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07 \x1b(Bx", "link x"),
        ("kept\n\x1b[2J\x1b[Hnext", "kept\nnext"),
        ("\x1b[999999999Cx\x1b", " " * 1000 + "x"),
    ],
)
def test_what_is_not_drawing_is_kept(output, shown):
    assert on_screen(output) == shown


@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(["", "a" * 20, "b"]), max_size=7), st.integers(0, 30)),
        max_size=5,
    )
)
def test_folding_loses_nothing(runs):
    lines = [line for block, times in runs for line in block * times] or [""]
    shown = list(folded(lines))
    assert unfolded("\n".join(line.text for line in shown)).split("\n") == lines
    assert all(text == lines[number - 1] or text[0] == "[" for number, text in shown)


def test_a_repeated_block_is_told_once_and_a_short_run_stays():
    lines = ["warning: old", "  at f"] * 500 + ["    }"] * 9
    assert [line.text for line in folded(lines)] == [
        *lines[:2], "[the 2 lines above are repeated 499 more times]", *lines[-9:]
    ]  # fmt: skip
