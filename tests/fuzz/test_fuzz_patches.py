"""The patches that a model writes."""

import difflib
from contextlib import suppress

import pytest

from dsh_fs import FsError
from dsh_tool_fs._hunks import edit_for
from dsh_tool_fs._patch import parse_patch

FILE = "class A:\n    def f(self):\n        return 1\n\n    def g(self):\n        return ‘2’"
UPDATE = (
    "*** Update File: a\n*** Move to: b\n@@ class A\n@@ def f\n-        return 1\n+        pass\n"
    "@@ -5,2 +5,2 @@\n     def g(self):\n-        return '2'\n+        return 3\n*** End of File\n"
)


def patch(body):
    return f"*** Begin Patch\n{body}*** End Patch"


def applied(text, hunks):
    [section] = parse_patch(patch(f"*** Update File: f\n{hunks}"))
    return edit_for(text, section.hunks, "f").new


def test_a_diff_of_two_texts_turns_one_into_the_other(fuzz):
    for attempt in fuzz(200):
        with attempt:
            random = attempt.random
            kinds = ["a\n", "b\n", " a\n", "\n", "@@\n", "-a\n", "*** End Patch\n", "é \n"]
            old, new = random.choices(kinds, k=random.randint(5, 40)), []
            for line in old:
                new += random.choices([[line], [], [line, random.choice(kinds)]], [12, 1, 1])[0]
            if hunks := [*difflib.unified_diff(old, new, n=random.randint(1, 3))][2:]:
                assert applied("".join(old), "".join(hunks)) == "".join(new)


def test_a_damaged_patch_is_refused_or_changes_only_the_lines_that_it_names(fuzz):
    sample, edits = patch(f"*** Add File: c\n+c\n{UPDATE}*** Delete File: d\n"), 0
    for attempt in fuzz(400):
        with attempt:
            try:
                sections = parse_patch(attempt.text(sample))
            except ValueError as error:
                assert str(error).startswith(("line ", "the ", "a patch ", "it "))  # noqa: PT017
                continue
            for section in (each for each in sections if each.action == "Update"):
                with suppress(FsError):
                    spans = edit_for(FILE, section.hunks, "a").spans
                    signs = [line[0] for hunk in section.hunks for line in hunk.lines]
                    assert sum(end - start for start, end, _ in spans) == signs.count("-")
                    assert sum(len(new) for _, _, new in spans) == signs.count("+")
                    places = [place for span in spans for place in span[:2]]
                    assert places == sorted(places)
                    edits += 1
    assert edits > 20


def test_the_limit_on_files():
    assert len(parse_patch(patch("*** Delete File: a\n" * 200))) == 200
    with pytest.raises(ValueError, match=r"at most 200 files\. Send the rest"):
        parse_patch(patch("*** Delete File: a\n" * 201))


def test_the_limit_on_hunks():
    assert applied("a\n" * 2000, "@@\n-a\n+b\n" * 2000) == "b\n" * 2000
    with pytest.raises(ValueError, match=r"at most 2,000 lines of @@\. Send the rest"):
        applied("a\n" * 2001, "@@\n-a\n+b\n" * 2001)


@pytest.mark.parametrize("blanks", [11, 5000])
def test_the_limit_on_blank_lines_that_the_file_lacks(blanks):
    assert applied("a\n", "-a\n+b\n" + " \n" * 10) == "b\n"
    with pytest.raises(FsError, match="f lacks these lines"):
        applied("a\n", "-a\n+b\n" + " \n" * blanks)
