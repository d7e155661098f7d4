import os
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_fs import FileSystem, FsError
from dsh_host.files._splice import replace_lines
from dsh_kernel import DshError, Mount, Wrapper, wrapper
from dsh_llm import CallConfig
from dsh_tool_fs import FileToolsConfig, tool_fs
from dsh_tool_fs._hunks import edit_for
from dsh_tool_fs._offer import learned_patches
from dsh_tool_fs._patch import parse_patch
from dsh_tools import PRE_EXECUTE, Deny, Tools

PATCHING = Mount("tool-fs", tool_fs, FileToolsConfig(apply_patch=True))
EVERYTHING = """\
*** Add File: new/deep/n.txt
+fresh
*** Update File: a.txt
-a
+A
*** Update File: run.sh
*** Move to: bin/go.sh
@@
-old
+new
*** Delete File: logo.png
*** Delete File: link
"""


def patch(b, body, **rest):
    return b.call("apply_patch", input=f"*** Begin Patch\n{body}*** End Patch\n", **rest)


def tree(top):
    def state(path):
        if path.is_symlink():
            return os.readlink(path)
        return "folder" if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o111)

    paths = (path for path in top.rglob("*") if ".git" not in path.parts)
    return {path.relative_to(top).as_posix(): state(path) for path in paths}


@pytest.fixture
def project(workspace):
    (workspace / "a.txt").write_bytes(b"a\r\nb\n")
    (workspace / "run.sh").write_text("old\n")
    (workspace / "run.sh").chmod(0o755)
    (workspace / "logo.png").write_bytes(b"\x89PNG\0\0\0\xff")
    (workspace / "link").symlink_to("a.txt")
    return workspace


async def test_one_patch_adds_updates_moves_and_deletes(boxed, project):
    result = await patch(boxed, EVERYTHING)
    assert result.text.splitlines()[1:] == [
        "A new/deep/n.txt", "M a.txt", "R run.sh -> bin/go.sh", "D logo.png", "D link"
    ]  # fmt: skip
    assert tree(project) == {
        **dict.fromkeys(["new", "new/deep", "bin"], "folder"),
        "new/deep/n.txt": (b"fresh\n", 0),
        "a.txt": (b"A\nb\n", 0),
        "bin/go.sh": (b"new\n", 0o111),
    }
    assert f"--- {project}/logo.png\n+++ /dev/null\n" in result.meta["diff"]
    assert "-old\n+new\n" in result.meta["diff"]


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        (b"a\r\nb\nc\r\nd\r\n", "-a\n+A\n b\n c\n-d\n+D\n", b"A\r\nb\nc\r\nD\r\n"),
        (b"\xef\xbb\xbfa\nb", "-a\n+A\n", b"\xef\xbb\xbfA\nb"),
        (b"a\rb\r", " a\n+n\n", b"a\rn\rb\r"),
        ("a\nb\n".encode("utf-16"), "-b\n+é\n", "a\né\n".encode("utf-16")),
        ("1\néé".encode() + b"\xff\n3\n", "-1\n+one\n@@\n-3\n", "one\néé".encode() + b"\xff\n"),
        (b"a", "+b\n", b"a\nb\n"),
        (b"", "+b\n", b"b\n"),
        (b"a\n", "-a\n", b""),
        (b"\tif x:  \n\t\ty\n", " if x:\n-  y\n+\t\tz\n", b"\tif x:  \n\t\tz\n"),
        ("“hi”\nx\n".encode(), ' "hi"\n-x\n', "“hi”\n".encode()),
        (b" x\nx\n", "-x\n+y\n", b" x\ny\n"),
        (b"x\nx\n", "-x\n+y\n*** End of File\n", b"x\ny\n"),
        (b"def a():\n  x\ndef b():\n  x\n", "@@ def b\n-  x\n", b"def a():\n  x\ndef b():\n"),
        (b"A\nf\nx\nB\nf\nx\n", "@@ B\n@@ f\n-x\n", b"A\nf\nx\nB\nf\n"),
        (b"a\nx\nb\nx\n", "@@ -9,1 +9,1 @@ b\n-x\n", b"a\nx\nb\n"),
        (b"a\nx\nb\nx\n", "@@ -4 +4 @@\n-x\n", b"a\nx\nb\n"),
        (b"f\nx\n", "@@ f\n f\n-x\n", b"f\n"),
        (b"a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n\n", b"a\n\nc\n"),
        (b"a\n", "-a\n+b\n \n", b"b\n"),
        (b"*** Add File: x\na\n", " *** Add File: x\n-a\n", b"*** Add File: x\n"),
        (b"a\nb\n", "-b\n+B\n*** Update File: f\n-a\n+A\n", b"A\nB\n"),
    ],
)
async def test_only_the_lines_that_are_named_change(b, workspace, before, hunks, after):
    (workspace / "f").write_bytes(before)
    assert (await patch(b, f"*** Update File: f\n{hunks}")).error_code is None
    assert (workspace / "f").read_bytes() == after


@pytest.mark.parametrize(
    "text",
    [
        "*** Begin Patch\r\n*** Add File: é f\r\n+a\r\n\r\n+b\r\n*** End Patch\r\n",
        "\n  *** Begin Patch \n  *** Add File: é f \n+a\n+\n+b\n\n *** End Patch",
        "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: é f\n+a\n+\n+b\n*** End Patch\nEOF\n",
    ],
)
async def test_a_patch_as_models_really_send_it(b, workspace, text):
    await b.call("apply_patch", patch=text)
    assert tree(workspace) == {"é f": (b"a\n\nb\n", 0)}


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ("*** Update File: keep.txt\n-kepd\n+x\n", "The nearest line is:\n1: kept"),
        ("*** Update File: keep.txt\n-two\n@@\n-kept\n", "go in the file's order"),
        ("*** Update File: keep.tx\n-kept\n", "Did you mean"),
        ("*** Update File: logo.png\n-x\n", "logo.png does not exist"),
        ("*** Update File: keep.txt\n", "has no hunk"),
        ("*** Update File: keep.txt\nkept\n", "line 15, 'kept': each line of a hunk"),
        ("*** Rename File: keep.txt\n", "expected"),
        ("*** Add File: keep.txt\n+x\n", "Read the file, then retry"),
        ("*** Update File: a.txt\n*** Move to: keep.txt\n", "Read the file, then retry"),
        ("*** Delete File: keep.txt\n*** Add File: keep.txt\n", "Read the file, then retry"),
        ("*** Add File: keep.txt/x\n+x\n", "Not a directory"),
        ("*** Add File: new/deep/n.txt/x\n+x\n", "Not a directory"),
        ("*** Add File: ../outside\n+x\n", "escalation available"),
        ("*** Add File: .git/hooks/pre-commit\n+x\n", "read-only"),
        ("*** Update File: a.txt\n*** Move to: .git/hooks/pre-commit\n", "read-only"),
        ("*** Update File: ../secret\n*** Move to: mine\n", "deny_read"),
        ("*** Delete File: .git/config\n", "read-only"),
        ("*** Delete File: .git\n", "No file was changed"),
        ("*** Delete File: locked\n", "is read-only"),
        ("*** Delete File: out/secret\n", "deny_read"),
    ],
)
async def test_if_any_part_fails_nothing_changes(boxed, project, last, said):
    (project / "keep.txt").write_text("kept\ntwo\n")
    (project / "locked").touch(0o444)
    (project / "out").symlink_to("..")
    before = tree(project)
    result = await patch(boxed, EVERYTHING + last)
    assert result.error_code
    assert said in result.text
    assert tree(project) == before


@pytest.mark.parametrize("failing", range(7))
async def test_a_failure_at_any_step_is_taken_back(bench, unconfined, project, failing):
    steps = count()

    def step(options):
        if not options.get("dry_run") and next(steps) == failing:
            raise FsError("FS_IO_ERROR", "No space left on device")

    @wrapper(FileSystem)
    async def flaky(files: FileSystem):
        class Flaky(Wrapper[FileSystem]):
            async def write_text(self, path, content, **options):
                step(options)
                return await self.inner.write_text(path, content, **options)

            async def edit_text(self, path, edit, **options):
                step(options)
                return await self.inner.edit_text(path, edit, **options)

            async def put(self, snapshot, **options):
                step(options)
                return await self.inner.put(snapshot, **options)

        yield Flaky(files)

    before = tree(project)
    async with bench(*unconfined, Mount("flaky", flaky), PATCHING, cwd=project) as b:
        result = await patch(b, EVERYTHING)
    assert result.text == "Error: No space left on device\nNo file was changed."
    assert tree(project) == before


@pytest.mark.parametrize(
    "body", ["*** Delete File: a.txt\n", "*** Update File: a.txt\n*** Move to: b\n"]
)
async def test_what_guards_write_and_edit_also_guards_a_patch(bench, unconfined, project, body):
    @wrapper(FileSystem)
    async def keeper(files: FileSystem):
        class Keeper(Wrapper[FileSystem]):
            async def write_text(self, path, content, **options):
                raise DshError("DENIED", "by the wrapper")

        yield Keeper(files)

    async def refuse_writes(call, rest):
        return Deny("by the policy") if call.name == "write" else await rest(call)

    before = tree(project)
    async with bench(*unconfined, Mount("keeper", keeper), PATCHING, cwd=project) as b:
        assert (await patch(b, body)).text == "Error: by the wrapper"
        tools = b.agent.scope.get(Tools)
        with tools.guard(lambda call: "by the guard" if call.name == "write" else None):
            assert (await patch(b, body)).text == "Error: by the guard"
        with b.agent.events.around(PRE_EXECUTE, refuse_writes):
            assert (await patch(b, body)).text == "Error: by the policy"
        with tools.restrict(deny=["write"]):
            assert (await patch(b, body)).error_code == "UNKNOWN_TOOL"
    assert tree(project) == before


async def test_a_file_is_rewritten_in_either_way_after_a_read(b, project):
    await b.call("read", file_path="a.txt")
    await patch(b, "*** Delete File: a.txt\n*** Add File: a.txt\n+one\n")
    await b.call("read", file_path="run.sh")
    await patch(b, "*** Add File: run.sh\n+two\n")
    assert [(project / name).read_text() for name in ("a.txt", "run.sh")] == ["one\n", "two\n"]


async def test_a_grant_covers_the_files_that_were_shown(boxed, project, person, tmp_path):
    widen = {"sandbox_permissions": "danger-full-access", "justification": "It lives there."}
    (tmp_path / "there").mkdir()
    (project / "out").symlink_to(tmp_path / "there")
    await patch(boxed, "*** Add File: out/f\n+x\n*** Delete File: a.txt\n", **widen)
    assert f"{tmp_path}/there/f\n{project}/a.txt\n" in person.previews[0]
    assert (tmp_path / "there/f").read_text() == "x\n"

    def redirect():
        (tmp_path / "there").rename(tmp_path / "moved")
        (tmp_path / "there").symlink_to(tmp_path)

    person.meanwhile = redirect
    assert (await patch(boxed, "*** Delete File: out/secret\n", **widen)).error_code
    assert (tmp_path / "secret").exists()


@pytest.mark.parametrize(
    ("route", "offered"),
    [
        *((route, True) for route in ("openai/gpt-5.2", "openai/o3", "openrouter/openai/gpt-5")),
        *((route, False) for route in ("openai/qwen3-coder", "anthropic/claude-opus-4-5")),
    ],
)
def test_openais_models_are_known_by_name(route, offered):
    assert learned_patches(CallConfig.parse(route)) is offered


@given(
    st.lists(st.tuples(st.sampled_from(" -+"), st.sampled_from(["a", "b", " a", ""])), min_size=1)
)
def test_a_hunk_that_spells_out_a_whole_file_gives_its_other_side(lines):
    old, new = ("".join(f"{t}\n" for s, t in lines if s != other) for other in "+-")
    body = "".join(f"{sign}{text}\n" for sign, text in lines)
    (section,) = parse_patch(f"*** Begin Patch\n*** Update File: f\n{body}*** End Patch")
    edit = edit_for(old, section.hunks, "f")
    assert edit.new == replace_lines(old, edit.spans, "\n") == new


@given(
    st.lists(
        st.sampled_from(
            [
                "*** Add File: a",
                "*** Update File: a",
                "*** Delete File: a",
                "*** Move to: b",
                "*** End of File",
                "@@",
                "@@ x",
                "+x",
                "-x",
                " x",
                "",
                "x",
            ]
        )
    )
)
def test_any_patch_is_applied_or_explained(lines):
    try:
        sections = parse_patch("\n".join(["*** Begin Patch", *lines, "*** End Patch"]))
        edits = [edit_for("x\n\nx\nx", section.hunks, "a") for section in sections]
    except (ValueError, FsError):
        return
    assert all(edit.new == replace_lines(edit.old, edit.spans, "\n") for edit in edits)
