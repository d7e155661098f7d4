import os
import re
import shutil
import subprocess
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dsh_disk import _ripgrep, _walk
from dsh_disk._walk import Walk
from dsh_disk.search import answer
from dsh_fs_host import LocalFileSystem
from dsh_kernel import Mount
from dsh_tool_fs import tool_fs
from dsh_tool_search import SearchConfig, tool_search

TOOLS = Mount("tool-search", tool_search), Mount("tool-fs", tool_fs)
reusing_fixtures = settings(
    max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def make(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture(params=["with ripgrep", "without"])
def engine(request, monkeypatch, tmp_path):
    assert shutil.which("rg"), "these tests need ripgrep"
    if request.param == "without":
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/git").symlink_to(shutil.which("git"))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.fixture
async def b(engine, bench, unconfined, workspace):
    async with bench(*unconfined, *TOOLS, cwd=workspace) as opened:
        yield opened


async def grep(b, pattern, **rest):
    return (await b.call("grep", pattern=pattern, **rest)).text


def search(tool, top, pattern, **rest):
    request = {"tool": tool, "pattern": pattern, "path": str(top), "cwd": str(top), "include": None}
    return answer(
        request | {"policy": None, "seconds": 600, "spill_directory": str(top.parent)} | rest
    )["text"]


async def test_grep_groups_by_file_and_skips_what_is_not_source(b, workspace):
    files = dict.fromkeys([".git/x", ".github/ci", "build/o", "-a b.py"], "-hit\n")
    make(
        workspace,
        files | {"src/m.py": "no\n-hit 1\n-hit 2", "bin": b"-hit\0", ".gitignore": "build"},
    )
    assert await grep(b, "-hit") == (
        "-a b.py\nLine 1: -hit\n\n.github/ci\nLine 1: -hit\n\n"
        "src/m.py\nLine 2: -hit 1\nLine 3: -hit 2"
    )
    assert await grep(b, "hit 2", include="*.{py,js}") == "src/m.py\nLine 3: -hit 2"
    assert await grep(b, "hit", path="build") == "build/o\nLine 1: -hit"
    assert await grep(b, "hit", path="-a b.py") == "-a b.py\nLine 1: -hit"
    assert await grep(b, "absent") == "No matches found"


async def test_grep_reads_files_as_they_were_saved(b, workspace):
    text = "one\ncafé au lait\n"
    saved = {name: text.encode(name) for name in ("cp1252", "utf-16", "utf-16-be", "utf-8-sig")}
    make(workspace, saved | {"crlf": text.replace("\n", "\r\n"), "cr": text.replace("\n", "\r")})
    assert (await grep(b, "^café au lait$")).count("Line 2: café au lait") == 6
    assert (await grep(b, "^one$")).count("Line 1: one") == 6


async def test_grep_shows_a_window_around_the_hit(b, workspace):
    make(workspace, {"f": "x" * 1_500_000 + "NEEDLE" + "x" * 1_500_000})
    text = await grep(b, "NEEDLE")
    assert len(text) < 2200
    assert "xNEEDLEx" in text
    assert "(line truncated) [characters 1499751-1501750 of 3000006" in text


async def test_bad_requests_name_their_fault(b, workspace):
    make(workspace, {"f": "x"})
    os.mkfifo(workspace / "pipe")
    for tool, arguments, code in [
        ("grep", {"pattern": "f("}, "SEARCH_INVALID_PATTERN"),
        ("grep", {"pattern": "x", "include": "*.a,*.b"}, "INVALID_ARGS"),
        ("grep", {"pattern": "x", "path": "none"}, "FS_NOT_FOUND"),
        ("grep", {"pattern": "x", "path": "pipe"}, "FS_NOT_REGULAR_FILE"),
        ("glob", {"pattern": "{a"}, "SEARCH_INVALID_PATTERN"),
        ("glob", {"pattern": "../*"}, "SEARCH_INVALID_PATTERN"),
        ("glob", {"pattern": "*", "path": "f"}, "FS_NOT_DIRECTORY"),
    ]:
        assert (await b.call(tool, **arguments)).error_code == code


async def test_a_long_list_is_saved_where_read_finds_it(engine, bench, confined, workspace):
    make(
        workspace,
        {f"f{n:03}": "hit\nhit\nhit\n" for n in range(101)} | {"wide": ("w" * 999 + "\n") * 99},
    )
    async with bench(*confined("read-only"), *TOOLS, cwd=workspace) as b:
        for tool, pattern, shown, saved_lines in [
            ("glob", "f*", "Showing 100 of 101 files", 101),
            ("grep", "hit", "Showing 250 of 303 matches", 504),
            ("grep", "w", "Showing 50 of 99 matches", 100),
        ]:
            text = (await b.call(tool, pattern=pattern)).text
            assert shown in text
            path = re.search(r"The list is in (.*)\)", text)[1]
            end = await b.call("read", file_path=path, offset=saved_lines)
            assert f"total {saved_lines} lines" in end.text


async def test_deny_read_binds_search(engine, bench, confined, workspace, tmp_path):
    make(tmp_path, dict.fromkeys(["vault/key", "ws/keys/key", "ws/token"], "hit hunter2\n"))
    make(workspace, {"open": "hit\n"})
    (workspace / "dir-link").symlink_to(tmp_path / "vault")
    (workspace / "file-link").symlink_to(tmp_path / "vault/key")
    denied = [str(tmp_path / name) for name in ("vault", "ws/keys", "ws/token")]
    async with bench(*confined(deny_read=denied), *TOOLS, cwd=workspace) as b:
        note = "\n\n(Paths left out because the sandbox denies them: 3)"
        assert await grep(b, "hit", path="..") == "open\nLine 1: hit" + note
        assert (await b.call("glob", pattern="{key,token,open}", path="..")).text == "open" + note
        for path in ("dir-link", "file-link", "keys", "keys/key", "../vault"):
            for tool in ("glob", "grep"):
                assert (
                    await b.call(tool, pattern="h", path=path)
                ).error_code == "FS_SANDBOX_DENIED"


async def test_programs_in_the_workspace_are_not_run(bench, confined, workspace, monkeypatch):
    make(workspace, {f"bin/{n}": f"#!/bin/sh\n: > {workspace}/ran\n" for n in ("rg", "python3")})
    for name in ("rg", "python3"):
        (workspace / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    # As in a remote world, where the harness's own Python does not exist.
    monkeypatch.setattr(LocalFileSystem, "process_path_from_host_path", lambda *_: None)
    async with bench(*confined(), *TOOLS, cwd=workspace) as b:
        assert "bin/rg" in await grep(b, "ran")
    assert not (workspace / "ran").exists()


async def test_a_runaway_pattern_is_stopped(bench, unconfined, workspace):
    make(workspace, {"f": "a" * 99 + "!"})
    impatient = Mount("tool-search", tool_search, SearchConfig(timeout=0.3))
    async with bench(*unconfined, impatient, cwd=workspace) as b:
        assert (await b.call("grep", pattern="(a+)+$", path="f")).error_code == "SEARCH_ABORTED"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "src/a/c.py src/b.py a.py venv/v.py"),
        ("./*.py", "a.py"),
        ("src/*.py", "src/b.py"),
        ("src/**/*.{py,ts}", "src/a/c.py src/b.py src/.d.ts"),
        ("src/**", "src/a/c.py src/b.py src/.d.ts"),
        ("**/a/?.p[x-z]", "src/a/c.py"),
        ("{TOP}/src/[!a].py", "src/b.py"),
        ("src", "No files found"),
    ],
)
def test_glob_lists_the_newest_first_and_ignored_files_last(workspace, pattern, expected):
    oldest_first = ["src/.d.ts", "a.py", "src/b.py", "src/a/c.py", "venv/v.py", ".git/g.py"]
    make(workspace, dict.fromkeys(oldest_first, "") | {".gitignore": "venv/"})
    for seconds, name in enumerate(oldest_first):
        os.utime(workspace / name, (seconds, seconds))
    found = search("glob", workspace, pattern.replace("{TOP}", str(workspace)))
    assert found.split() == expected.split()


def test_line_numbers_hold_deep_in_a_large_file(workspace):
    make(workspace, {"f": "line\r\n" * 200_000 + "\r\nhit\r\n"})
    assert search("grep", workspace, "^(hit)?$") == "f\nLine 200001: \nLine 200002: hit"


def test_a_search_that_runs_out_of_time_gives_what_it_has(workspace, monkeypatch):
    make(workspace, dict.fromkeys(["a/1", "b/2", "c/3"], "hit\n"))
    monkeypatch.setattr(_walk, "time", SimpleNamespace(monotonic=count().__next__))
    assert search("grep", workspace, "hit", seconds=4) == (
        "a/1\nLine 1: hit\n\n(Incomplete: time ran out in b. Narrow path to search the rest)"
    )


def test_only_the_last_saved_lists_are_kept(workspace):
    make(workspace, {"f": "hit\n" * 300})
    saved = [re.search(r"is in (.*)\)", search("grep", workspace, "hit"))[1] for _ in range(12)]
    assert list(map(os.path.exists, saved)) == [False] * 2 + [True] * 10


def test_ripgrep_rules_files_out(workspace):
    make(workspace, {"yes": "hit", "no": "miss"})
    paths = [str(workspace / name) for name in ("yes", "no")]
    assert list(_ripgrep.candidates(paths, "hit", None)) == paths[:1]


ATOMS = (
    r"a b . ^ $ \b \B \s \S \w \W \d * + ? | ( ) [ab] [^a] {2} {,2} (?i) (?=a) \< é [[:upper:]] \Z"
)


@reusing_fixtures
@given(st.lists(st.sampled_from(ATOMS.split()), min_size=1, max_size=4).map("".join))
def test_ripgrep_changes_no_result(workspace, monkeypatch, pattern):
    texts = ["a", "b\r\n", "aa\rb", "AB 1\n", "\n", "<a\n", "é\n", "a\x1cb", "", " \n", "b\na\n"]
    make(workspace, {str(n): text for n, text in enumerate(texts)} | {"latin": b"a\xe9b\n"})
    with monkeypatch.context() as without:
        without.setenv("PATH", "")
        expected = search("grep", workspace, pattern)
    assert search("grep", workspace, pattern) == expected


RULE = st.tuples(
    st.sampled_from(["", "", "!", "/", "**/"]),
    st.sampled_from(["a", "b", "*", "*.o", "a/b", "a/*", "a/**", "a/**/c.o", "?", "[ab]", "{a,b}"]),
    st.sampled_from(["", "", "/", "  "]),
).map("".join)


@reusing_fixtures
@given(st.lists(RULE, max_size=4), st.lists(RULE, max_size=2), st.sampled_from(["\n", "\r\n"]))
def test_ignored_files_are_those_that_git_ignores(workspace, outer, inner, ending):
    if not (workspace / ".git").exists():
        subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    names = ["c.o", "b", "{a,b}", "a/c.o", "a/a", "a/b/c.o", "a/b/a", "d/a/b", "d/b/x", "d/local"]
    rules = {".gitignore": ending.join(outer), "a/.gitignore": ending.join(inner)}
    make(workspace, dict.fromkeys(names, "") | rules | {".git/info/exclude": "local"})
    command = ["git", "-c", "core.excludesFile=", "ls-files", "-o", "--exclude-standard"]
    by_git = subprocess.check_output(command, cwd=workspace, text=True).split()
    ours = [found.relative for found in Walk(str(workspace), None).files(with_ignored=False)]
    assert sorted(ours) == sorted(by_git)
