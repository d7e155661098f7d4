import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_terminal_bash._display import Display

PIECES = [
    *(each.encode() for each in ("a", "é", "界", "\u0301", "\r", "\n", "\b", "\t", "\a", ";", "9")),
    *(b"\x1b" + each for each in b"[ ] P \\ ( M 7 8 [A [2K [J [3D [5G [S [T [1;2;3H [2;3r".split()),
    *(b"\x1b", b"\xff", b"\x1b[?1049h", b"\x1b[?1049l", b"\x1b[31m", b"\x1b[6n", b"\x1b]0;t\a"),
]


def shown(*chunks):
    display = Display(4, 10)
    for chunk in chunks:
        display.feed(chunk)
    return display


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=40).map(b"".join))
def test_chunking_changes_nothing_and_no_control_gets_through(data):
    whole, bytewise = shown(data), shown(*(bytes([byte]) for byte in data))
    assert whole.transcript.lines() == bytewise.transcript.lines()
    assert whole.full_screen == bytewise.full_screen
    text = "".join([*whole.transcript.lines(), *whole.grid.look().lines])
    assert not [each for each in text if (each < " " and each != "\t") or "\x7f" <= each <= "\x9f"]


LINES = [b"\r\n", b"one\r\n", b"\x1b[1mwider than a row\x1b[m\r\n", b"ab", b"\x1b[3A", b"\n"]


@given(st.lists(st.sampled_from(LINES), max_size=30).map(b"".join))
def test_lines_in_bulk_read_as_they_do_one_by_one(data):
    whole, bytewise = shown(data), shown(*(bytes([byte]) for byte in data))
    assert whole.transcript.unread() == bytewise.transcript.unread()
    assert whole.grid.look() == bytewise.grid.look()


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"10%\r100%\r\n", ["100%"]),
        (b"long text\r\x1b[Kshort", ["short"]),
        (b"0123456789 \rabc", ["0123456789abc"]),
        (b"0123456789\rabc", ["abc3456789"]),
        (b"a 1\r\nb 1\r\n\x1b[2Aa 2\r\n\r\n", ["a 2", "b 1"]),
        (b"a\x1b]0;title\x07b\x1bPquery\x1b\\c", ["abc"]),
        (b"\x1b]never ended\r\nstill here", ["never ended", "still here"]),
    ],
)
def test_the_transcript_shows_the_result_of_edits(data, lines):
    assert shown(data).transcript.lines() == lines


def test_the_screen_scrolls_shrinks_and_tells_where_the_cursor_is():
    display = shown(b"1\r\n2\r\n3\x1b[S\x1b[2;2H")
    display.resize(2, 5)
    assert display.grid.look().lines == ["2", "3"]
    assert display.feed(b"\x1b[6n") == b"\x1b[2;2R"


def test_a_long_lived_full_screen_program_keeps_what_it_drew_first():
    display = shown(b"\x1b[?1049htitle", *[b"\x1b[2;1Htick"] * 5000)
    assert display.grid.look().lines == ["title", "tick", "", ""]
