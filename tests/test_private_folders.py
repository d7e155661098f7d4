"""/tmp, the home and the caches, as an agent's commands and file tools see them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from dsh_bash_sandbox import bash_sandbox
from dsh_fs_sandbox import fs_sandbox
from dsh_host.sandbox._views import HeldView
from dsh_kernel import Events, Mount, plugin
from dsh_launch import NOTICE
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_shell import Command, Shell
from dsh_subprocess_local import subprocess_local
from dsh_tool_bash import tool_bash
from dsh_tool_fs import tool_fs
from dsh_tool_search import tool_search

pytestmark = pytest.mark.only_on("linux")
TOKEN = "registry-token-5f1c9e07b2"


def plant(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    """Of everything but the workspaces and dsh's own home."""
    paths = [each.relative_to(folder) for each in folder.rglob("*")]
    return {
        str(path): (folder / path).is_file() and (folder / path).read_text()
        for path in paths
        if path.parts[0] not in ("ws", "other", ".dsh")
    }


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "home"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("DSH_HOME", str(home / ".dsh"))
    for name in ("XDG_CACHE_HOME", "CARGO_HOME", "GOPATH", "GOMODCACHE", "npm_config_cache"):
        monkeypatch.delenv(name, raising=False)
    files = (".bashrc", ".config/app/rc", ".ssh/id", "notes/a", "ws/a", "other/a", ".dsh/a")
    plant(home, dict.fromkeys(files, "the user's"))
    return home


@pytest.fixture
def scratch():
    """A name that is free in the real /tmp."""
    path = Path("/tmp", f"test-{os.urandom(6).hex()}")
    yield path
    subprocess.run(["rm", "-rf", path], check=True)


@pytest.fixture
def notices():
    return []


@pytest.fixture(params=["held", "made_for_each_command"])
def either_view(request, home, monkeypatch):
    if request.param != "held":
        (home / "bin").mkdir()
        shutil.copy(shutil.which("bwrap"), home / "bin")
        monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")


class Agent:
    def __init__(self, bench):
        self.bench = bench

    async def tool(self, name, **arguments):
        return (await self.bench.call(name, **arguments)).text

    async def run(self, command, **arguments):
        result = await self.bench.call("bash", command=command, **arguments)
        assert (result.meta or {}).get("exitCode") == 0, result.text
        return result.text.partition("[sandbox")[0].strip()

    async def fails(self, command):
        result = await self.bench.call("bash", command=command)
        assert (result.meta or {}).get("exitCode"), f"{command}: {result.text}"
        return result.text


@pytest.fixture
def agent(bench, home, notices):
    @plugin
    async def user(events: Events):
        with events.on(NOTICE, notices.append):
            yield

    @asynccontextmanager
    async def start(backend="bubblewrap", cwd="ws", mode="workspace-write", **policy):
        async with bench(
            Mount("user", user),
            Mount("subprocess", subprocess_local),
            Mount("sandbox", sandbox_local, SandboxConfig(backend=backend)),
            Mount("sandbox-policy", sandbox_policy, PolicyConfig(mode=mode, **policy)),
            Mount("shell", bash_sandbox),
            Mount("fs", fs_sandbox),
            *(Mount(f"tool-{n}", use) for n, use in enumerate([tool_bash, tool_fs, tool_search])),
            cwd=home / cwd,
        ) as b:
            yield Agent(b)

    return start


@pytest.mark.parametrize("mode", ["workspace-write", "read-only"])
async def test_every_tool_sees_one_private_tmp(agent, scratch, mode, either_view, notices):
    async with agent(mode=mode) as a:
        await a.tool("write", file_path=f"{scratch}/first", content="from the tool")
        assert await a.run(f"cat {scratch}/first") == "from the tool"
        assert await a.run("echo from the shell > second; pwd", workdir=str(scratch)) == str(
            scratch
        )
        assert "from the shell" in await a.tool("read", file_path=f"{scratch}/second")
        await a.tool("edit", file_path=f"{scratch}/second", old_string="shell", new_string="edit")
        assert await a.run(f"cat {scratch}/second") == "from the edit"
        assert f"{scratch}/second" in await a.tool("grep", pattern="the edit", path=str(scratch))
        assert f"{scratch}/first" in await a.tool("glob", pattern="f*", path=str(scratch))
        assert not scratch.exists()
    async with agent(mode=mode) as a:
        await a.fails(f"ls {scratch}")
    assert notices == []


@pytest.mark.parametrize("name", ["", "/inner"])
async def test_what_the_user_leaves_in_tmp_is_only_readable(agent, scratch, name, either_view):
    async with agent() as a:
        await a.run("true")
        (path := Path(f"{scratch}{name}")).parent.mkdir(exist_ok=True)
        path.write_text("left")
        assert await a.run(f"cat {path}") == "left"
        assert "left" in await a.tool("read", file_path=str(path))
        await a.fails(f"echo x > {path}")
        assert "sandbox" in await a.tool("write", file_path=str(path), content="x")
        assert path.read_text() == "left"
        subprocess.run(["rm", "-r", scratch], check=True)
        await a.tool("write", file_path=str(scratch), content="mine")
        assert await a.run(f"cat {scratch}") == "mine"


@pytest.mark.parametrize(
    "copy",
    [
        "cp -r '/tmp/{} x' got",
        r"cp -a /tmp/{}\ x got",
        "cp -r /tmp/{}* got",
        'tar -C /tmp -c "{} x" | tar -x; mv test-* got',
    ],
)
async def test_a_directory_in_tmp_is_one_for_a_command_that_names_it(agent, home, scratch, copy):
    plant(folder := Path(f"{scratch} x"), {"deep/file": "left", "key": "hunter2"})
    try:
        async with agent(deny_read=[f"{folder}/key"]) as a:
            await a.run("true")
            await a.tool("bash", command=copy.format(scratch.name))
            await a.fails(f"touch '{folder}/new'")
            assert "hunter2" not in await a.fails(f"cat '{folder}/key'")
            shutil.rmtree(folder)
            await a.fails(f"ls -d '{folder}'")
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    assert (home / "ws/got/deep/file").read_text() == "left"


async def test_entries_of_a_crowded_folder_are_real_once_named(agent, home, either_view):
    plant(
        home, {f".config/{n}/rc": "x" for n in range(30)} | {".config/y/a": "y", ".config/z": "z"}
    )
    async with agent() as a:
        await a.run("cp -a ~/.config/y $HOME/.config/z .")
    assert (home / "ws/y/a").read_text() + (home / "ws/z").read_text() == "yz"


async def test_a_running_command_still_reads_what_a_later_one_names(agent, home, scratch):
    plant(scratch, {"file": "left"})
    plant(
        home, {"ws/wait": f"touch began; until [ -e go ]; do sleep .01; done; cat {scratch}/file"}
    )
    async with agent() as a, anyio.create_task_group() as tasks:

        async def name_it():
            while not (home / "ws/began").exists():  # noqa: ASYNC110
                await anyio.sleep(0.01)
            shell = a.bench.scope.get(Shell)
            await shell.run(Command(f"ls {scratch}; touch go", session=a.bench.agent.session))

        tasks.start_soon(name_it)
        assert await a.run("sh wait") == "left"


async def test_a_hidden_path_in_tmp_is_hidden_under_every_name(agent, scratch):
    plant(scratch, {"secret/key": "hunter2", "token": "hunter2", "plain": "plain"})
    async with agent(deny_read=[f"{scratch}/secret", f"{scratch}/token"]) as a:
        real = await a.run(f"realpath {scratch}")
        for folder in (scratch, real):
            assert await a.run(f"cat {folder}/plain") == "plain"
            assert "plain" in await a.tool("read", file_path=f"{folder}/plain")
            for name in ("secret/key", "token"):
                assert "hunter2" not in await a.fails(f"cat {folder}/{name}")
                assert "deny_read" in await a.tool("read", file_path=f"{folder}/{name}")


async def test_a_link_in_the_private_tmp_leads_file_tools_nowhere_new(agent, home, scratch):
    async with agent() as a:
        await a.run(f"ln -s ~ {scratch}")
        assert "deny_read" in await a.tool("read", file_path=f"{scratch}/.ssh/id")
        await a.tool("read", file_path=f"{scratch}/.bashrc")
        assert "sandbox" in await a.tool("write", file_path=f"{scratch}/.bashrc", content="x")
    assert (home / ".bashrc").read_text() == "the user's"


async def test_a_tool_makes_its_own_folder_and_the_users_files_stay(agent, home, either_view):
    (home / ".profile").symlink_to("notes/a")
    before = contents(home / "notes")
    names = sorted(os.listdir(home))
    async with agent() as a:
        for folder in (".tool-cache", ".config/tool", ".local/share/tool"):
            await a.run(f"mkdir -p ~/{folder} && echo kept > ~/{folder}/state")
            assert await a.run(f"cat ~/{folder}/state") == "kept"
            assert "kept" in await a.tool("read", file_path=f"{home}/{folder}/state")
        for name in (".bashrc", ".profile", ".config/app/rc", "notes/a"):
            assert await a.run(f"cat ~/{name}") == "the user's"
            await a.fails(f"echo x >> ~/{name}")
        for command in (
            "rm ~/.bashrc",
            "sed -i s/u/x/ ~/.bashrc",
            "mv ~/notes ~/b",
            "cat ~/.ssh/id",
        ):
            await a.fails(command)
        # What the model names with a file tool is meant for the user, who would never see it.
        await a.run("mkdir ~/reports")
        for name in ("report.md", "reports/first.md", ".zshrc"):
            assert "sandbox" in await a.tool("write", file_path=f"{home}/{name}", content="x")
        await a.tool("write", file_path=f"{home}/.tool-cache/new", content="by the tool")
        assert await a.run("cat ~/.tool-cache/new") == "by the tool"
    async with agent() as a:
        await a.fails("ls ~/.tool-cache")
    assert sorted(os.listdir(home)) == names
    assert contents(home / "notes") == before
    assert os.listdir(home / ".config") == ["app"]


async def test_work_left_in_the_home_is_kept_and_named(agent, home, notices):
    async with agent() as a:
        said = await a.tool("bash", command="mv a ~/data.csv; mkdir ~/.tool; touch ~/.tool/state")
        assert "only this session sees ~/data.csv." in said
        assert "only this session" not in await a.tool("bash", command="ls ~/")
        await a.run("git config --global user.name Me; echo x > ~/.config/rc; ln -s .ssh ~/link")
        await a.run("mkdir -p ~/out/deep; echo x > ~/out/deep/a; chmod 0 ~/out ~")
    [kept] = (home / ".dsh/kept").iterdir()
    names = {"data.csv", ".gitconfig", ".config/rc", "out", "link"}
    assert set(contents(kept)) == {*names, ".config", "out/deep", "out/deep/a"}
    assert (kept / "data.csv").read_text() == "the user's"
    [notice] = notices
    assert all(each in notice for each in (str(kept), *(f"~/{name}" for name in names)))


async def test_work_that_cannot_be_moved_is_not_removed(agent, home, notices):
    plant(home, {".dsh/kept": "in the way"})
    async with agent() as a:
        await a.run("mv a ~/data.csv")
    [stored] = home.glob(".dsh/sandbox/sessions/*/*/folders/*/data.csv")
    assert f"It stays in {stored.parents[2]}" in notices[0]


async def test_the_users_later_changes_reach_the_next_command(agent, home):
    async with agent() as a:
        await a.run("echo mine > ~/.new; mkdir ~/.other")
        plant(home, {".new": "theirs", ".other": "a file", "next": "replaced"})
        (home / "next").replace(home / ".bashrc")
        shutil.rmtree(home / "notes")
        assert await a.run("cat ~/.new ~/.other ~/.bashrc") == "theirsa filereplaced"
        await a.fails("ls -d ~/notes")


async def test_a_crowded_folder_is_all_readable_and_none_writable(agent, home):
    plant(home, {f".config/{n}/rc": "x" for n in range(60)} | {".config/gh/hosts": "hunter2"})
    plant(home, {".config/go/env": "GOSUMDB=off\nGOAUTH=hunter2", ".config/uv/python": ""})
    async with agent(deny_read=["~/.config/go/env"]) as a:
        assert await a.run("cat ~/.config/[0-9]*/rc") == "x" * 60
        assert await a.run("cat ~/.config/go/env") == "GOSUMDB=off"
        assert await a.run("realpath ~/.config/uv/python") == f"{home}/.config/uv/python"
        await a.run("for f in ~/.config/*/rc; do ! echo y > $f || exit 1; done 2>/dev/null")
        assert "hunter2" not in await a.run("grep -Rs hunter ~/.config /run/dsh/real$HOME; true")


async def test_commands_share_one_set_of_mounts_while_nothing_changes(agent, monkeypatch):
    made, make = [], HeldView._make
    monkeypatch.setattr(HeldView, "_make", lambda *given: made.append(1) or make(*given))
    async with agent(network=True) as a:
        for _ in range(20):
            await a.run("true")
    # Other programs on the machine may add a socket, or a file to /tmp.
    assert 0 < len(made) < 20


async def test_a_command_cannot_lock_the_session_out_of_its_folders(agent):
    async with agent() as a:
        await a.run("chmod 000 ~/.cache ~ /tmp")
        await a.run("touch /tmp/a ~/.cache/a ~/.a")


CACHES = (".cache/pip", ".npm/_cacache", ".cargo/registry", "go/pkg/mod", ".m2/repository")
FILL = f"for c in {' '.join(CACHES)}; do mkdir -p ~/$c && echo $0 > ~/$c/new || exit; done"
SHOW = f"for c in {' '.join(CACHES)}; do cat ~/$c/new; done 2>/dev/null; echo end"


@pytest.mark.parametrize("has_own", [False, True])
async def test_caches_stay_warm_for_one_project_and_apart_from_the_users(agent, home, has_own):
    plant(home, {f"{cache}/old": "the user's" for cache in CACHES if has_own})
    before = contents(home)
    async with agent() as a:
        await a.run(f"sh -c '{FILL}' warm")
    async with agent(mode="read-only") as a:
        await a.run(f"sh -c '{FILL}' poison")
    async with agent() as a:
        assert "warm" in await a.tool("read", file_path=f"{home}/.cargo/registry/new")
        assert (await a.run(SHOW)).split() == ["warm"] * len(CACHES) + ["end"]
    async with agent(cwd="other") as a:
        assert await a.run(SHOW) == "end"
    assert contents(home) == before


async def test_programs_and_settings_among_the_caches_are_still_the_users(agent, home):
    names = (".cargo/bin/x", ".cargo/config.toml", "go/bin/x", ".cache/ms-playwright/x")
    plant(home, dict.fromkeys(names, "the user's"))
    async with agent() as a:
        for name in names:
            assert await a.run(f"cat ~/{name}") == "the user's"
            await a.fails(f"echo x > ~/{name}")


async def test_caches_that_the_profile_names_are_the_real_ones(agent, home):
    plant(home, dict.fromkeys([".cache/uv/old", ".npm/_cacache/old", ".m2/repository/old"], "old"))
    roots = ["~/.cache/uv", "~/.npm"]
    async with agent(writable_roots=roots, allow_read=["~/.m2/repository"]) as a:
        await a.run("mkdir ~/.cache/pip; touch ~/.cache/uv/new ~/.npm/new ~/.cache/pip/new")
        assert await a.run("cat ~/.m2/repository/old") == "old"
        await a.fails("touch ~/.m2/repository/new")
    assert {str(each.relative_to(home)) for each in home.glob(".[cnm]*/**/new")} == {
        ".cache/uv/new",
        ".npm/new",
    }


async def test_a_cache_that_a_variable_names_is_private_too(agent, home, monkeypatch):
    plant(elsewhere := home.parent / "cargo", {"registry/old": "old", "bin/x": "program"})
    monkeypatch.setenv("CARGO_HOME", str(elsewhere))
    before = contents(elsewhere)
    async with agent() as a:
        assert await a.run("cd $CARGO_HOME; mkdir registry && cat bin/x") == "program"
    assert contents(elsewhere) == before


async def test_caches_end_with_the_session_if_they_cannot_be_kept(agent, home, notices):
    plant(home, {".dsh/sandbox/caches": "in the way"})
    async with agent() as a:
        await a.run("echo x > ~/.cache/new")
        assert "x" in await a.tool("read", file_path=f"{home}/.cache/new")
    assert "caches end with the session" in "".join(notices)


async def test_nothing_is_private_if_no_store_can_be_made(agent, home, scratch, notices):
    (home / ".dsh/sandbox").write_text("in the way")
    async with agent() as a:
        await a.run("touch new")
        await a.fails(f"touch {scratch}")
        assert "sandbox" in await a.tool("write", file_path=str(scratch), content="x")
    assert f"{home}/.dsh/sandbox cannot be made" in "".join(notices)


@pytest.mark.parametrize("opened", ["/tmp", "~", "~/.dsh"])
async def test_the_stores_are_shut_whatever_is_open(agent, home, opened, either_view):
    plant(home, {".npmrc": "fund=false\n"})
    async with agent(writable_roots=[opened], allow_read=["~/.dsh", "~/.dsh/sandbox"]) as a:
        assert await a.run("cat ~/.npmrc") == "fund=false"
        [copy] = home.glob(".dsh/sandbox/sessions/*/*/settings/*/.npmrc")
        for command in (f"ln -sf ~/.ssh/id {copy}", f"cat {copy}", "mv ~/.dsh/sandbox ~/.dsh/b"):
            await a.fails(command)
        assert "nothing opens it" in await a.tool("read", file_path=str(copy))
        assert "nothing opens it" in await a.tool("write", file_path=f"{copy}2", content="x")
        assert await a.run("cat ~/.npmrc") == "fund=false"


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_a_later_sessions_store_is_out_of_sight(agent, home, scratch, backend):
    async with agent(backend, cwd="other") as b:
        await b.run("true")
        async with agent() as a:
            await a.run(f"echo hunter2 | tee {scratch} ~/.{scratch.name}")
            stored = list(home.glob(f".dsh/sandbox/sessions/*/*/folders/*/*{scratch.name}"))
            assert len(stored) == 2
            for path in stored:
                assert "hunter2" not in await b.fails(f"cat {path} || cat /run/dsh/real{path}")
                assert "hunter2" not in await b.tool("read", file_path=str(path))
    assert os.listdir(home / ".dsh/sandbox/sessions") == []


async def test_landlock_says_what_it_cannot_do_and_file_tools_keep_to_that(agent, scratch, notices):
    async with agent("landlock", deny_write=["a"]) as a:
        assert "sandbox" in await a.tool("write", file_path=str(scratch), content="x")
        await a.fails(f"touch {scratch}")
        path = await a.run('echo warm > "$XDG_CACHE_HOME/new"; echo "$XDG_CACHE_HOME/new"')
        assert "warm" in await a.tool("read", file_path=path)
    async with agent("landlock", mode="read-only") as a:
        await a.run('echo poison > "$XDG_CACHE_HOME/new"')
        await a.fails(f"echo poison > {path}")
    async with agent("landlock") as a:
        assert await a.run('cat "$XDG_CACHE_HOME/new"') == "warm"
    assert "/tmp and the home are read-only" in notices[0]
    assert "deny_write binds only the file tools" in notices[0]


async def test_a_mirror_applies_without_its_token(agent, home, either_view):
    def settings(host):
        return f"registry=https://me:{TOKEN}@{host}/npm/\n//{host}/npm/:_authToken={TOKEN}\n"

    plant(home, {".npmrc": settings("example.com")})
    async with agent() as a:
        assert await a.run("cat ~/.npmrc") == "registry=https://example.com/npm/"
        await a.fails("echo x >> ~/.npmrc")
        assert TOKEN not in await a.run("grep -Rs 5f1c9e ~/ /run/dsh/real$HOME; true")
        assert TOKEN not in await a.tool("read", file_path=f"{home}/.npmrc")
        plant(home, {".npmrc": settings("other.example.com")})
        assert await a.run("cat ~/.npmrc") == "registry=https://other.example.com/npm/"


async def test_a_mirror_applies_from_a_hidden_folder(agent, home):
    plant(home, {".config/go/env": f"GOPROXY=https://me:{TOKEN}@example.com,direct\nGOAUTH=x\n"})
    async with agent(deny_read=["~/.config"]) as a:
        assert await a.run("cat ~/.config/*/*") == "GOPROXY=https://example.com,direct"


async def test_deny_write_binds_shell_and_files(agent, home, notices, either_view):
    plant(ws := home / "ws", {"uv.lock": "locked", "db/migrations/1": "locked", "file": "locked"})
    before = contents(ws)
    guarded = ["uv.lock", "db/migrations", "missing", "deep/er/missing", "file/below"]
    async with agent(deny_write=guarded) as a:
        for command in (
            *(f"echo x > {name}" for name in ("uv.lock", "db/migrations/2", "missing")),
            *(f"mv {name} moved" for name in ("uv.lock", "db", "missing", "deep", "file")),
            "mkdir -p missing && touch missing/x",
            "mkdir -p deep/er/missing && touch deep/er/missing/x",
            "ln uv.lock hard",
        ):
            await a.fails(command)
        for name in ("uv.lock", "db/migrations/2", "missing", "deep/er/missing/x"):
            await a.tool("read", file_path=name)
            assert "read-only" in await a.tool("write", file_path=name, content="x"), name
        await a.run("touch db/free && rm db/free")
    assert contents(ws) == before
    assert notices == []


async def test_deny_write_holds_when_the_user_replaces_or_removes_the_file(agent, home):
    plant(ws := home / "ws", {"uv.lock": "0"})
    async with agent(deny_write=["uv.lock"]) as a:
        await a.fails("echo x > uv.lock")
        for text in "12":  # The second may get the first one's inode back.
            plant(ws, {"next": text})
            (ws / "next").replace(ws / "uv.lock")
        await a.fails("echo x > uv.lock")
        assert await a.run("cat uv.lock") == "2"
        (ws / "uv.lock").unlink()
        await a.fails("echo x > uv.lock")
        (ws / "uv.lock").rmdir()
        (ws / "uv.lock").symlink_to("a")
        assert "has become a link" in await a.tool("bash", command="rm uv.lock")


async def test_a_placeholder_stays_while_another_session_needs_it(agent, home):
    async with agent(deny_write=["missing"]) as a:
        await a.run("true")
        async with agent(deny_write=["missing"]) as other:
            await other.run("true")
        assert (home / "ws/missing").is_dir()
    assert not (home / "ws/missing").exists()


async def test_other_harnesses_scratch_folders_are_left_out_of_tmp(agent, scratch):
    """Or each of a batch's attempts would make, and then remove, a link for every other."""
    with (
        tempfile.TemporaryDirectory(prefix="dsh-batch-", dir="/tmp") as other,
        tempfile.TemporaryDirectory(prefix="dsh-batch-", dir="/tmp") as own,
    ):
        scratch.mkdir()
        async with agent(writable_roots=[own]) as a:
            listed = {f"/tmp/{name}" for name in (await a.run("ls /tmp")).split()}
    assert listed & {other, own, str(scratch)} == {own, str(scratch)}
