import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_tool_lsp._columns import column_of, position_of

TEXT = "\f\n😀 subtotal = total + os.path.join(total)\n"


@given(st.text(), st.data())
def test_a_column_survives_the_trip_through_utf16(text, data):
    column = data.draw(st.integers(1, len(text) + 1))
    assert column_of(text, position_of([text], 1, None, column).character) == column


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
async def test_a_symbol_gives_the_position(stubbed, workspace, encoding, newline):
    (workspace / "a.x").write_text(TEXT, encoding, newline=newline)
    async with stubbed() as b:
        for where, units in [
            ({"symbol": "total"}, 14),
            ({"symbol": "total", "character": 30}, 35),
            ({"symbol": "os.path.join("}, 30),
            ({"symbol": "+"}, 20),
            ({"character": 3}, 3),
        ]:
            result = await b.call("lsp", operation="hover", file_path="a.x", line=2, **where)
            assert result.text == f"1 {units} False"


async def test_a_wrong_position_says_how_to_put_it_right(stubbed, workspace):
    (workspace / "a.x").write_text(TEXT)
    async with stubbed() as b:
        for where, words in [
            ({}, "needs line and symbol"),
            ({"line": 2}, "give symbol"),
            ({"line": 9, "symbol": "total"}, "past the end"),
            ({"line": 1, "symbol": "total"}, "It is on line 2"),
            ({"line": 2, "symbol": "tot"}, "not in the file"),
            ({"line": 2, "character": 99}, "only 40 characters"),
        ]:
            result = await b.call("lsp", operation="hover", file_path="a.x", **where)
            assert (result.error_code, words in result.text) == ("INVALID_ARGS", True), result.text


async def test_long_answers_are_cut_and_say_so(stubbed):
    places = [
        {"uri": "file:///gone", "range": {"start": {"line": n, "character": 0}}} for n in range(150)
    ]
    replies = {
        "textDocument/references": {"result": places},
        "textDocument/hover": {"result": {"contents": "x" * 20_000}},
    }
    where = {"file_path": "a.x", "line": 1, "symbol": "one"}
    async with stubbed({"replies": replies}) as b:
        listed = await b.call("lsp", operation="references", **where)
        hover = await b.call("lsp", operation="hover", **where)
    assert listed.text.splitlines()[99:] == ["/gone:100:1", "(Showing 100 of 150.)"]
    assert hover.text == "x" * 16_000 + "\n(Cut at 16,000 of 20,000 characters.)"
