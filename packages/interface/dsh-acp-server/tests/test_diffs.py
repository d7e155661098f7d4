import re

from hypothesis import given
from hypothesis import strategies as st

from dsh_acp_server._diffs import parse_diff
from dsh_host.files._diff import unified_diff

LOOKALIKES = [
    "a",
    "",
    "\r",
    "é\u2028",
    "--- x",
    "++ x",
    "@@ -1 +1 @@",
    "\\ No newline at end of file",
]
files = st.lists(st.sampled_from(LOOKALIKES), max_size=30).map("\n".join)


def lines_of(text):
    return re.findall(r"[^\n]*\n|[^\n]+", text)


@given(files, files)
def test_the_hunks_turn_the_old_file_into_the_new(before, after):
    text = unified_diff(before, after, "/a b")
    diff = parse_diff(text)
    if before == after:
        assert diff is None
        return
    assert (diff.path, diff.is_new, diff.is_cut) == ("/a b", False, False)
    lines = lines_of(before)
    starts = re.findall(r"^@@ -\S+ \+(\d+)", text, re.MULTILINE)
    for start, hunk in zip(starts, diff.hunks, strict=True):
        place = max(int(start) - 1, 0)
        old = slice(place, place + len(lines_of(hunk.old)))
        assert "".join(lines[old]) == hunk.old
        lines[old] = lines_of(hunk.new)
    assert "".join(lines) == after


def test_a_cut_diff_says_so():
    diff = parse_diff(unified_diff(None, "line\n" * 200_000, "/big"))
    assert diff.is_new
    assert diff.is_cut
    assert "not shown" not in diff.hunks[-1].new
