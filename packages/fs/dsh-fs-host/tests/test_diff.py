"""A diff turns the old text into the new, and shows no more change than there is."""

import random
import re
import subprocess

import pytest

from dsh_host.files import _diff
from dsh_host.files._diff import unified_diff

COMMON = ["\n", "\n", "}\n", "    return None\n", "    else:\n"]


def applied(diff, before):
    """Strictly: every number in a header, and every old line, must be right."""
    old, new, used = before.splitlines(keepends=True), [], 0
    hunks = re.split(r"(?m)^@@ -(\d+),(\d+) \+(\d+),(\d+) @@\n", diff)[1:]
    for n in range(0, len(hunks), 5):
        old_start, old_count, new_start, new_count = map(int, hunks[n : n + 4])
        body = hunks[n + 4].replace("\n\\ No newline at end of file\n", "\0").splitlines(True)
        body = [line for each in body for line in each.split("\0") if line]
        start = old_start - bool(old_count)
        assert start >= used
        new += old[used:start]
        used = start + old_count
        assert [line[1:] for line in body if line[0] != "+"] == old[start:used]
        assert len(new) == new_start - bool(new_count)
        new += [line[1:] for line in body if line[0] != "-"]
        assert len(new) == new_start - bool(new_count) + new_count
    return "".join(new + old[used:])


def counts(old, new):
    before, after = "".join(old), "".join(new)
    diff = unified_diff(before, after, "f")
    assert applied(diff, before) == after
    marks = [line[0] for line in diff.splitlines()[2:]]
    return marks.count("+"), marks.count("-")


def counts_of_git(old, new, folder):
    (folder / "old").write_text("".join(old))
    (folder / "new").write_text("".join(new))
    command = ["git", "diff", "--no-index", "--numstat", "--diff-algorithm=myers", "old", "new"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == (old != new), done.stderr
    return tuple(map(int, done.stdout.split()[:2])) or (0, 0)


def source(rng, length):
    return [rng.choice([*COMMON, *[f"x = {rng.random():.9f}\n"] * 8]) for _ in range(length)]


def edited(rng, lines):
    """Blocks are deleted, replaced, added, copied and moved."""
    lines = list(lines)
    for _ in range(rng.randint(1, 10)):
        start = rng.randint(0, len(lines))
        block = slice(start, start + rng.randint(1, 30))
        taken, how = lines[block], rng.choice(["delete", "replace", "add", "copy", "move"])
        if how in ("delete", "replace", "move"):
            lines[block] = source(rng, rng.randint(1, 30)) if how == "replace" else []
        if how in ("add", "copy", "move"):
            place = rng.randint(0, len(lines))
            lines[place:place] = source(rng, len(taken)) if how == "add" else taken
    return lines


@pytest.mark.parametrize("length", [5_000, 50_000])
@pytest.mark.parametrize("period", [1, 7, 1_000_000])
def test_lines_added_at_the_top_do_not_shift_the_rest(length, period):
    old = [f"line {n % period}\n" for n in range(length)]
    assert counts(old, [*["new\n"] * 10, *old[:-1], "last\n"]) == (11, 1)


def test_frequent_lines_between_two_changes_are_not_changed():
    same = ["0\n", "1\n"] * 500
    assert counts(["a\n", *same, "b\n"], ["c\n", *same, "d\n"]) == (2, 2)


@pytest.mark.parametrize("start", [10, 2_900, 5_900])
def test_a_long_block_that_moves_far_is_removed_and_added_once(start):
    old = [f"{n}\n" for n in range(20_000)]
    new = [*old[:start], *old[start + 2_000 :], *old[start : start + 2_000]]
    assert counts(old, [old[1], *new]) == (2_001, 2_000)


@pytest.mark.parametrize("seed", range(40))
def test_ordinary_edits_count_no_more_than_in_git(seed, tmp_path):
    rng = random.Random(seed)
    old = source(rng, [20, 300, 5_000, 20_000][seed % 4])
    new = edited(rng, old)
    ours, theirs = counts(old, new), counts_of_git(old, new, tmp_path)
    # To save time git passes over some frequent lines, so it may count a few more.
    assert 0 <= theirs[0] - ours[0] == theirs[1] - ours[1] <= 5


def test_no_diff_of_a_short_file_could_be_shorter():
    rng = random.Random(0)
    for _ in range(300):
        old, new = (rng.choices(COMMON, k=rng.randrange(30)) for _ in range(2))
        row = [0] * (len(new) + 1)
        for line in old:
            above, row = row, [0]
            for n, other in enumerate(new):
                row.append(above[n] + 1 if line == other else max(row[n], above[n + 1]))
        assert counts(old, new) == (len(new) - row[-1], len(old) - row[-1])


@pytest.mark.parametrize("window", [2, 5, 16, 6_000])
def test_any_diff_gives_the_new_text_wherever_windows_end(window, monkeypatch):
    monkeypatch.setattr(_diff, "_WINDOW", window)
    rng = random.Random(window)
    for _ in range(500):
        before, after = ("".join(rng.choices("ab\n\n", k=rng.randrange(80))) for _ in range(2))
        assert applied(unified_diff(before, after, "f"), before) == after


@pytest.mark.parametrize("kinds", [2, 1_000, 1_000_000])
def test_comparing_stops_once_the_diff_is_full(kinds, monkeypatch):
    tables, table = [], _diff._table
    monkeypatch.setattr(_diff, "_table", lambda a, b: tables.append(len(a)) or table(a, b))
    old = [f"{n % kinds}\n" for n in range(200_000)]
    new = random.Random(0).sample(old, len(old))
    assert unified_diff("".join(old), "".join(new), "f").endswith("is not shown\n")
    assert 0 < sum(tables) < len(old) / 2
