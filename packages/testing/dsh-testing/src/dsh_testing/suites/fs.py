"""What every `FileSystem` provider must do."""

import shlex
from collections.abc import Awaitable
from dataclasses import replace

import anyio
import pytest

from dsh_fs import ABSENT, Edit, FileSystem, FsError, Snapshot, Span, Window
from dsh_kernel import Scope
from dsh_sandbox import Policy
from dsh_subprocess import Collect, Spawn, Subprocess
from dsh_testing.suites._former_names import FormerFileSystemNames


async def _sh(world: Scope, script: str) -> str:
    """Files are made and checked by a process, so that a provider cannot vouch for itself."""
    processes = world.get(Subprocess)
    spawn = Spawn(("sh", "-ec", script), processes.cwd, 0.2, stdout=Collect(1 << 16))
    with anyio.fail_after(60):
        async with processes.spawn(spawn) as process:
            assert (await process.wait()).code == 0, script
            return (await process.collected("stdout")).head


async def _refused(code: str, call: Awaitable[object]) -> str:
    with pytest.raises(FsError) as raised:
        await call
    assert raised.value.code == code, raised.value
    return str(raised.value)


class FileSystemSuite(FormerFileSystemNames):
    """Subclass this, and add a fixture `world`: a `Scope` with `FileSystem` and `Subprocess`.

    The world needs a POSIX shell, and `cwd` must be an empty directory that it may write.
    """

    pytestmark = pytest.mark.anyio

    @pytest.fixture
    def fs(self, world: Scope) -> FileSystem:
        return world.get(FileSystem)

    async def test_a_snapshot_puts_back_exactly_what_was_there(
        self, fs: FileSystem, world: Scope
    ) -> None:
        if not fs.has_snapshots:
            await _refused("FS_UNSUPPORTED", fs.snapshot("f"))
            return
        look = "find . -mindepth 1 | sort; readlink link; od -c f; ls -l f | cut -c-10"
        before = await _sh(world, rf"printf 'a\0\377' > f; chmod 751 f; ln -s f link; {look}")
        file, link, absent = [await fs.snapshot(name) for name in ("f", "link", "d/e/new")]
        await _refused("FS_STALE_VERSION", fs.put(Snapshot("f"), expected=link.version))
        await fs.put(Snapshot("link"), expected=link.version)
        await fs.put(file._replace(path=absent.path), expected=ABSENT)
        assert await fs.put(Snapshot("f"), expected=file.version) == ABSENT
        assert await _sh(world, "find . ! -type d") == "./d/e/new\n"
        for snapshot in (absent, file, link):
            await fs.put(snapshot)
        assert await _sh(world, look) == before

    async def test_an_edit_of_the_whole_text_lands(self, fs: FileSystem, world: Scope) -> None:
        await _sh(world, r"printf 'a\r\nb\r\n' > f")
        read = await fs.read_text("f", 100)
        edit = Edit(read.text, "a\nc\n", spans=[Span(1, 2, ["c"])])
        await fs.edit_text("f", edit, expected=read.version)
        assert await _sh(world, "cat f") == "a\r\nc\r\n"

    @pytest.mark.parametrize("name", ["d/e/f", "-a b", "new\nline", "%41\\é", "n" * 255])
    @pytest.mark.parametrize("content", ["", "é\r\nmixed\n"])
    async def test_text_comes_back_as_written(
        self, fs: FileSystem, name: str, content: str
    ) -> None:
        change = await fs.write_text(name, content)
        path = f"{fs.cwd}/{name}"
        assert (change.path, change.previous) == (path, ABSENT)
        assert await fs.read_text(name, 99) == (path, change.version, "utf-8", content)
        assert await fs.stat(name) == (path, "file", change.version, len(content.encode()))

    async def test_a_path_is_its_real_path(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "mkdir -p a/b; touch a/f f; ln -s a/b link")
        entries = await fs.stat_all(["link", "link/../f", "link/x/y"])
        assert [(entry.path.removeprefix(fs.cwd), entry.type) for entry in entries] == [
            ("/a/b", "directory"),
            ("/a/f", "file"),
            ("/a/b/x/y", "missing"),
        ]
        assert entries[-1].version == ABSENT

    async def test_every_path_to_a_file_has_one_key(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "mkdir a; touch a/f f; ln -s a/f link")
        targets = [await fs.resolve(path) for path in ("a/f", "link", f"{fs.cwd}/a/../a/f")]
        targets.append(await fs.resolve("f", f"{fs.cwd}/a"))
        assert {(each.key, each.type) for each in targets} == {(targets[0].key, "file")}
        assert targets[1].display_path == f"{fs.cwd}/link"
        assert (await fs.resolve("f")).key != targets[0].key

    async def test_a_key_outlasts_changes_to_its_file(self, world: Scope, fs: FileSystem) -> None:
        missing = await fs.resolve("d/f")
        assert missing.type == "missing"
        assert fs.key_of((await fs.write_text("d/f", "one")).path) == missing.key
        await _sh(world, "echo two > new; mv new d/f")
        assert (await fs.resolve("d/f")).key == missing.key

    @pytest.mark.parametrize("name", ["d/f", "-a b", "%41\\é"])
    async def test_a_process_opens_a_target(self, world: Scope, fs: FileSystem, name: str) -> None:
        await fs.write_text(name, "text")
        path = fs.process_path(target := await fs.resolve(name))
        assert await _sh(world, f"cd /; cat {shlex.quote(path)}") == "text"
        assert (await fs.resolve(path)).key == target.key

    async def test_a_project_starts_at_the_nearest_git(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "mkdir -p .git a/b/c; touch a/b/.git")
        roots = [await fs.project_root(f"{fs.cwd}/{path}") for path in ("a", "a/b", "a/b/c")]
        assert [str(root).removeprefix(fs.cwd) for root in roots] == ["", "/a/b", "/a/b"]

    @pytest.mark.parametrize("path", ["", " ", "none", "f/child", "none/../f", "a\0b"])
    async def test_a_path_that_leads_nowhere(self, fs: FileSystem, path: str) -> None:
        await fs.write_text("f", "x")
        await _refused("FS_NOT_FOUND", fs.read_text(path, 9))
        assert (await fs.stat(path)).type == "missing"

    async def test_listing(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "mkdir d; touch b .a; ln -s none c; ln -s d e; mkfifo p")
        listed = [f"{name} {entry.type}" for name, entry in (await fs.list_dir(".")).items()]
        assert listed == [".a file", "b file", "c other", "d directory", "e directory", "p other"]
        await _refused("FS_NOT_DIRECTORY", fs.list_dir("b"))
        await _refused("FS_NOT_FOUND", fs.list_dir("none"))

    async def test_only_regular_files_are_opened(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "mkdir d; mkfifo p; ln -s loop loop")
        for path in ("d", "p", "loop"):
            await _refused("FS_NOT_REGULAR_FILE", fs.read_bytes(path, 9))
            await _refused("FS_NOT_REGULAR_FILE", fs.write_text(path, "x"))

    async def test_bytes_and_their_limits(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, r"printf 'a\000\377b' > f")
        assert await fs.read_bytes("f", 4) == b"a\0\xffb"
        assert [await fs.read_range("f", start, 2) for start in (1, 3, 9)] == [b"\0\xff", b"b", b""]
        await _refused("FS_TOO_LARGE", fs.read_bytes("f", 3))
        await _refused("FS_NOT_TEXT", fs.read_text("f", 9))
        await _refused("FS_NOT_TEXT", fs.edit_text("f", Edit("a", "c")))

    async def test_a_window_of_lines(self, fs: FileSystem) -> None:
        await fs.write_text("f", "one\r\ntwo\nthree long\nfour")
        found = await fs.read_lines("f", Window(2, 2, max_line_chars=5, max_bytes=99))
        assert (found.lines, found.cut, found.total) == (["two", "three"], [3], 4)
        assert (await fs.read_lines("f", Window(1, 9, 99, max_bytes=9))).lines == ["one", "two"]
        assert (await fs.read_lines("f", Window(5, 9, 99, 99))).lines == []

    async def test_a_disguised_rewrite_is_stale(self, world: Scope, fs: FileSystem) -> None:
        seen = (await fs.write_text("f", "old")).version
        await _sh(world, "touch -r f then; sleep 0.02; printf new > f; touch -r then f")
        await _refused("FS_STALE_VERSION", fs.write_text("f", "x", expected=seen))
        await _refused("FS_STALE_VERSION", fs.edit_text("f", Edit("none", "x"), expected=seen))
        await _refused("FS_NOT_OBSERVED", fs.write_text("f", "x", expected=ABSENT))
        assert await _sh(world, "cat f; rm f") == "new"
        await _refused("FS_STALE_VERSION", fs.write_text("f", "x", expected=seen))
        await _refused("FS_STALE_VERSION", fs.edit_text("f", Edit("new", "x")))

    @pytest.mark.parametrize("setup", ["true", "printf 9 > f", "printf 9 > f; ln f g"])
    async def test_of_racing_changes_one_lands(
        self, world: Scope, fs: FileSystem, setup: str
    ) -> None:
        await _sh(world, f"ln -s f alias; {setup}")
        version, landed = (await fs.stat("f")).version, []

        async def attempt(number: int) -> None:
            try:
                await fs.write_text(("f", "alias")[number % 2], str(number), expected=version)
            except FsError:
                return
            landed.append(str(number))

        async with anyio.create_task_group() as tasks:
            for number in range(8):
                tasks.start_soon(attempt, number)
        assert landed == [await _sh(world, "cat f")]

    async def test_matches_are_literal_and_counted(self, world: Scope, fs: FileSystem) -> None:
        await fs.write_text("f", "aaaaa .*")
        assert "2 times" in await _refused("FS_AMBIGUOUS_EDIT", fs.edit_text("f", Edit("aa", "b")))
        for missing in ("", "a.*"):
            await _refused("FS_EDIT_NOT_FOUND", fs.edit_text("f", Edit(missing, "b")))
        assert (await fs.edit_text("f", Edit("aa", r"\1", replace_all=True))).replacements == 2
        assert await _sh(world, "cat f; ls -A") == "\\1\\1a .*f\n"

    async def test_a_dry_run_gives_only_the_diff(self, world: Scope, fs: FileSystem) -> None:
        await fs.write_text("f", "a\nb\n")
        assert (await fs.edit_text("f", Edit("b", "c"), dry_run=True)).diff.endswith(" a\n-b\n+c\n")
        assert (await fs.write_text("d/new", "x\n", dry_run=True)).diff.endswith("+x\n")
        assert await _sh(world, "cat f; ls -A") == "a\nb\nf\n"

    async def test_line_endings_survive_an_edit(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, r"printf '\357\273\277a\r\nb\r\nc\n' > f")
        await fs.edit_text("f", Edit("a\nb", "a\nB\nB"))
        await _sh(world, r"printf '\357\273\277a\r\nB\r\nB\r\nc\n' | cmp - f")

    @pytest.mark.parametrize("comment", [r"caf\351", r"\326\320\316\304\327\242\312\315"])
    async def test_other_encodings_survive_an_edit(
        self, world: Scope, fs: FileSystem, comment: str
    ) -> None:
        await _sh(world, rf"printf 'n=1\n# {comment}\n' > f")
        await fs.edit_text("f", Edit("n=1", "n=2"))
        await _sh(world, rf"printf 'n=2\n# {comment}\n' | cmp - f")

    async def test_links_survive_an_edit(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "echo a > t.md; ln -s t.md l.md")
        await fs.edit_text("l.md", Edit("a", "long"))
        await _sh(world, "ln t.md h.md")
        await fs.edit_text("l.md", Edit("long", "b"))
        assert await _sh(world, "test -L l.md; cat t.md l.md h.md") == "b\nb\nb\n"

    async def test_the_mode_survives_an_edit(self, world: Scope, fs: FileSystem) -> None:
        await _sh(world, "for m in 755 600 444; do echo a > $m; chmod $m $m; done")
        for name in ("755", "600"):
            await fs.edit_text(name, Edit("a", "b"))
        await _refused("FS_PERMISSION_DENIED", fs.edit_text("444", Edit("a", "b")))
        await fs.write_text("ours", "")
        listed = await _sh(world, "touch theirs; ls -l 444 600 755 ours theirs | cut -c 2-10")
        *kept, ours, theirs = listed.split()
        assert (kept, ours) == (["r--r--r--", "rw-------", "rwxr-xr-x"], theirs)

    async def test_a_near_match_is_no_match(self, world: Scope, fs: FileSystem) -> None:
        original = "t = “hi”  # ５０％\nu = 1  \n"
        await fs.write_text("f", original)
        message = await _refused("FS_EDIT_NOT_FOUND", fs.edit_text("f", Edit('t = "hi"', "t = 0")))
        assert "1: t = “hi”" in message
        assert await _sh(world, "cat f") == original


class ConfiningFileSystemSuite(FileSystemSuite):
    """For a provider that confines. Its standing mode must be `workspace-write`."""

    @pytest.fixture
    async def policy(self, world: Scope, fs: FileSystem) -> Policy:
        await _sh(
            world,
            "mkdir -p ws/.git/hooks ws/keys/public ws-other tmp extra; "
            "echo secret > ws/keys/key; echo open > ws/keys/public/key; echo old > ws-other/f; "
            "ln -s ../ws-other ws/out; ln -s ../ws-other/new ws/dangling; ln -s keys/key ws/alias",
        )
        return Policy(
            "workspace-write",
            f"{fs.cwd}/ws",
            f"{fs.cwd}/tmp",
            writable_roots=(f"{fs.cwd}/extra",),
            protected=(f"{fs.cwd}/ws/.git/hooks", f"{fs.cwd}/ws/.git/config"),
            deny_read=(f"{fs.cwd}/ws/keys",),
            allow_read=(f"{fs.cwd}/ws/keys/public",),
        )

    async def test_the_roots_are_writable(
        self, world: Scope, fs: FileSystem, policy: Policy
    ) -> None:
        paths = ["ws/a/b", "ws/.git/config.md", "ws/keys-not", "tmp/f", "extra/f"]
        for path in paths:
            await fs.write_text(path, "x", policy=policy)
        assert await _sh(world, f"cat {' '.join(paths)}") == "xxxxx"

    async def test_nothing_else_is(self, world: Scope, fs: FileSystem, policy: Policy) -> None:
        before = await _sh(world, "ls -AR; cat ws-other/f")
        outside = ["ws-other/f", "ws/../new", "ws/out/f", "ws/out/d/new", "ws/dangling"]
        guarded = ["ws/.git/hooks/probe", "ws/.git/config", "ws/keys/new", "ws/keys/public/key"]
        for path in outside + guarded:
            await _refused("FS_SANDBOX_DENIED", fs.write_text(path, "x", policy=policy))
            await _refused("FS_SANDBOX_DENIED", fs.edit_text(path, Edit("o", "x"), policy=policy))
        assert await _sh(world, "ls -AR; cat ws-other/f") == before

    async def test_the_other_modes(self, world: Scope, fs: FileSystem, policy: Policy) -> None:
        narrow, wide = replace(policy, mode="read-only"), replace(policy, mode="danger-full-access")
        for path in ("ws/f", "extra/f"):
            await _refused("FS_SANDBOX_DENIED", fs.write_text(path, "x", policy=narrow))
        await fs.write_text("tmp/f", "x", policy=narrow)
        await fs.write_text("ws-other/f", "y", policy=wide)
        assert await _sh(world, "cat tmp/f ws-other/f") == "xy"

    @pytest.mark.parametrize("path", ["ws/keys/key", "ws/alias", "ws/keys/public/../key"])
    async def test_a_denied_file_tells_nothing(
        self, fs: FileSystem, policy: Policy, path: str
    ) -> None:
        denied = "FS_SANDBOX_DENIED"
        await _refused(denied, fs.read_text(path, 99, policy=policy))
        await _refused(denied, fs.read_bytes(path, 99, policy=policy))
        await _refused(denied, fs.read_range(path, 0, 9, policy=policy))
        await _refused(denied, fs.read_lines(path, Window(1, 9, 99, 99), policy=policy))
        await _refused(denied, fs.write_text(path, "", policy=policy, dry_run=True))
        await _refused(denied, fs.list_dir("ws/keys", policy=policy))
        assert (await fs.stat(path, policy=policy))[1:] == ("denied", ABSENT, 0)
        assert (await fs.resolve(path, policy=policy)).type == "denied"
        assert (await fs.read_text("ws/keys/public/key", 99, policy=policy)).text == "open\n"

    async def test_a_call_with_no_policy_gets_the_standing_one(self, fs: FileSystem) -> None:
        assert fs.sandbox_mode == "workspace-write"
        # Beneath a device, so that a provider which lets it through still creates nothing.
        await _refused("FS_SANDBOX_DENIED", fs.write_text("/dev/null/probe", "x"))
