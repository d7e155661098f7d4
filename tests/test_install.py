"""tools/install, `dsh plugins add` and versions, with an index that records what it is asked."""

import io
import os
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import dsh_launch
from dsh_launch._build import of_checkout

ROOT = Path(__file__).parents[1]
RELEASE = "25afa22"
pytestmark = [pytest.mark.timeout(900), pytest.mark.only_on("linux", "darwin")]

PLUGIN = "from dsh_kernel import plugin\n@plugin\nasync def it():\n    yield\n"
PROJECT = """
[project]
name = "{name}"
version = "1"
dependencies = {needs}
entry-points."dsh.plugins".{name} = "{module}:it"
[build-system]
requires = ["uv_build>=0.8,<1"{to_build}]
build-backend = "uv_build"
{more}
"""
LIBRARY = "acme_library-1-py3-none-any.whl"


def library():
    """A wheel for the index to offer, which needs a dsh name that dsh does not ship."""
    files = {
        "METADATA": "Metadata-Version: 2.1\nName: acme-library\nVersion: 1\n"
        "Requires-Dist: dsh-deep",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"acme_library-1.dist-info/{name}", text)
    return data.getvalue()


class Index(BaseHTTPRequestHandler):
    """It sends uv on to the usual index, but never with one of the names under test."""

    def do_GET(self):
        name = self.path.strip("/").rpartition("/")[2]
        self.server.asked.append(name)
        pages = {"acme-library": f'<a href="/{LIBRARY}">{LIBRARY}</a>'.encode(), LIBRARY: library()}
        body = pages.get(name, b"")
        self.send_response(200 if body else 403 if name.startswith(("dsh", "acme")) else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def index(monkeypatch, tmp_path):
    """It also gives the installers folders of the test's own."""
    for name in ("UV_TOOL_DIR", "UV_TOOL_BIN_DIR", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/simple"
        monkeypatch.setenv("UV_INDEX", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    names = {name for name in server.asked if name.startswith(("dsh", "acme"))}
    assert names <= {"acme-library", LIBRARY}


@pytest.fixture
def project(tmp_path):
    def project(name, *needs, source=PLUGIN, to_build="", more=""):
        module = name.replace("-", "_")
        (package := tmp_path / name / "src" / module).mkdir(parents=True, exist_ok=True)
        (package / "__init__.py").write_text(source)
        fields = {"needs": list(needs), "to_build": to_build, "more": more}
        text = PROJECT.format(name=name, module=module, **fields)
        (tmp_path / name / "pyproject.toml").write_text(text)
        return tmp_path / name

    return project


@pytest.fixture
def install(dsh, index, tmp_path):
    """Runs tools/install. The fixture `dsh` runs the command that it makes."""
    dsh.program = str(tmp_path / "UV_TOOL_BIN_DIR/dsh")

    def install(*arguments, root=ROOT, python=sys.executable, expect=0, **env):
        argv = [python, root / "tools/install", *arguments]
        done = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (expect, False), done.stderr
        return done.stdout + done.stderr

    return install


def git(folder, *arguments):
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.check_output(argv, cwd=folder, text=True).strip()


def commit(folder):
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All", "--no-gpg-sign"]):
        git(folder, *step)
    return git(folder, "rev-parse", "HEAD")


def plugins(dsh):
    listed = dsh("plugins").stdout
    assert " broken " not in listed
    return {line.split()[1] for line in listed.splitlines()}


def contents(prefix):
    files = (path for part in ("bin", "lib") for path in (prefix / part).rglob("*"))
    return {p: p.stat().st_ino for p in files if p.is_file() and p.suffix != ".pyc"}


# Versions


def test_every_change_of_a_checkout_has_a_higher_version(tmp_path, monkeypatch):
    (root := tmp_path / "outer/root/packages").mkdir(parents=True)
    (root := root.parent).joinpath("pyproject.toml").write_text('project.version = "0.1.0"')
    (source := root / "packages/a.py").touch()
    commit(root.parent)
    archive = of_checkout(root)
    assert archive[1] is None

    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-02T03:04:05Z")
    first = commit(root)
    assert of_checkout(root) == (f"0.1.0+20200102030405.g{first[:7]}", first)
    (root / "notes.txt").touch()
    seen = [of_checkout(root)]
    source.write_text("changed")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-10-02T03:04:05Z")
    second = commit(root)
    git(tmp_path, "clone", "-q", "--depth=1", root.as_uri(), "shallow")
    monkeypatch.setenv("GIT_DIR", str(root.parent / ".git"))
    seen.append(of_checkout(root))
    assert of_checkout(tmp_path / "shallow") == seen[-1]
    source.unlink()
    seen.append(of_checkout(root))
    source.touch()
    os.utime(source, (time.time() + 5,) * 2)
    seen.append(of_checkout(root))

    assert [commit for _, commit in seen] == [first, second, second, second]
    assert [version.endswith(".dirty") for version, _ in seen] == [False, False, True, True]
    versions = [Version("0.1.0"), *(Version(version) for version, _ in seen)]
    assert versions == sorted(set(versions))
    assert all(each in SpecifierSet("==0.1.0,>=0.1") for each in [*versions, archive[0]])


def test_the_command_shows_the_checkouts_commit(dsh):
    version, commit = dsh_launch.build()
    assert (version, commit) == of_checkout(ROOT)
    assert dsh("--version").stdout == f"dsh {dsh_launch.Build(version, commit).describe()}\n"


# Adding


def test_what_a_word_stands_for(project, tmp_path):
    from dsh_installer import InstallError
    from dsh_installer._requests import requirement_for
    from dsh_installer._shipped import Shipped

    shipped, folder = Shipped.in_checkout(ROOT), project("acme").rename(tmp_path / "pl a")
    wheel = "https://example.com/x.whl?token=1"
    assert requirement_for(wheel, shipped) == wheel
    assert requirement_for(f"file://{folder}", shipped) == folder.as_uri()
    commit(folder)
    assert requirement_for(f"file://{folder}", shipped) == f"git+{folder.as_uri()}"
    with pytest.raises(InstallError, match='Did you mean "ssh"'):
        requirement_for("shh", shipped)


def test_no_dsh_name_reaches_an_index_however_it_is_needed(index, project, tmp_path):
    """In this process and with a dsh of two wheels, as a whole install would be slow."""
    from dsh_installer import Installer, InstallError

    def build(folder):
        for name in ("dsh-harness", "dsh-kernel"):
            argv = ["uv", "build", "-q", "--wheel", "--out-dir", folder, project(name)]
            subprocess.run(argv, check=True)
        return "1"

    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, tmp_path / "env"], check=True)
    env = os.environ | {"UV_INDEX_STRATEGY": "unsafe-best-match", "HTTP_PROXY": index.url}
    own_index = f'[[tool.uv.index]]\nname = "i"\nurl = "{index.url}"\nexplicit = true\n'
    for unknown, folder in {
        "dsh-direct": project("acme-a", "dsh-kernel", "DSH.Direct"),
        "dsh-deep": project("acme-b", "acme-library"),
        "dsh-builder": project("acme-c", to_build=', "dsh-builder"'),
        "dsh-led": project(
            "acme-d", "dsh-led", more=f'{own_index}[tool.uv.sources]\ndsh-led.index="i"'
        ),
        "dsh-typed": "dsh-typed==1",
        "acme-private": project(
            "acme-e", "acme-private", more='[tool.uv.sources]\nAcme_Private.path="../lib"'
        ),
    }.items():
        with pytest.raises(InstallError, match=f"needs {unknown}, which dsh does not ship"):
            Installer(tmp_path / "env", "uv", env, print).upgrade(build, [str(folder)])
    assert "acme-library" in index.asked


@pytest.mark.slow
def test_what_is_added_stays_and_a_failure_changes_nothing(install, dsh, project, clone, tmp_path):
    assert f'export PATH="{Path(dsh.program).parent}:' in install(root=clone)
    prefix = tmp_path / "XDG_DATA_HOME/dsh-harness"
    assert list(prefix.glob("lib/*/site-packages/dsh_cli/__pycache__/_review.*.pyc"))
    moved = clone.rename(tmp_path / "moved away")

    one = project("dsh-acme", "dsh-kernel==0.1.0", "dsh-lsp>=0.1")
    lines = dsh("plugins", "add", one).stdout.partition("default.toml:")[2]
    (profile := dsh.home / "mine.toml").write_text(lines)
    assert "dsh-acme" in dsh("profile", "show", profile).stdout
    assert "dsh-acme" not in dsh("profile", "show").stdout
    commit(two := project("acme-two", "dsh-acme"))
    git(two, "tag", "v1")
    shutil.rmtree(one)
    said = dsh("plugins", "add", f"{two.as_uri()}@v1", "ssh", "storage-sqlite").stdout
    for words in ("[acme-two]", "--profile ssh", '[storage]\nuse = "storage-sqlite"'):
        assert words in said

    before = contents(prefix)
    (clobbering := project("acme-cli") / "src/dsh_cli").mkdir()
    (clobbering / "__init__.py").write_text("raise SystemExit('clobbered')")
    project("acme-cli", more='[tool.uv.build-backend]\nmodule-name = ["acme_cli", "dsh_cli"]')
    for word, cause in {
        project("acme-old", "pydantic<2"): "pydantic<2",
        project("acme-two", source="import absent"): "No module named 'absent'",
        tmp_path / "acme-cli": "clobbered",
        project("dsh-kernel"): "dsh-kernel",
        "sshh": 'Did you mean "ssh"?',
        "--index=x": "dsh ships no",
        dsh.workspace: "no pyproject.toml",
        Path(__file__): "needs no install",
    }.items():
        said = dsh("plugins", "add", "--", word, expect=1).stderr
        assert (cause in said, "127.0.0.1" in said) == (True, False), said
    assert "acme-two needs it" in dsh("plugins", "remove", "dsh-acme", expect=1).stderr
    assert "needs it" in dsh("plugins", "remove", "kernel", expect=1).stderr
    assert contents(prefix) == before

    # The next version has changed code, a larger extra, and one package fewer.
    shutil.rmtree(two)
    with (moved / "packages/lsp/dsh-lsp/src/dsh_lsp/__init__.py").open("a") as source:
        source.write("CHANGED = True\n")
    umbrella = moved / "packages/apps/dsh-harness/pyproject.toml"
    text = umbrella.read_text().replace("ssh = [\n", 'ssh = [\n    "dsh-tool-lsp==0.1.0",\n')
    umbrella.write_text(text.replace('    "dsh-storage-sqlite==0.1.0",\n', ""))
    shutil.rmtree(moved / "packages/storage/dsh-storage-sqlite")
    head = commit(moved)
    assert "dsh-nope" in install(project("acme-bad", "dsh-nope"), root=moved, expect=1)
    assert contents(prefix) == before
    assert f"(commit {head[:12]})" in install(root=moved)
    subprocess.run([prefix / "bin/python", "-c", "from dsh_lsp import CHANGED"], check=True)
    kept = {"dsh-acme", "acme-two", "fs-ssh", "tool-lsp"}
    assert plugins(dsh) & {*kept, "storage-sqlite"} == kept
    dsh("plugins", "remove", "ssh", "acme-two")
    assert plugins(dsh) & kept == {"dsh-acme"}


@pytest.mark.slow
def test_an_upgrade_warns_of_a_plugin_that_it_breaks(install, project, clone):
    before = (kernel := clone / "packages/kernel/dsh-kernel/src/dsh_kernel/__init__.py").read_text()
    kernel.write_text(f"{before}FORMER = 1\n")
    old = project("acme-old", source=f"from dsh_kernel import FORMER\n{PLUGIN}")
    assert "Warning" not in install(old, project("acme-sound"), root=clone)
    kernel.write_text(before)
    said = install(root=clone)
    assert "dsh plugins remove acme-old" in said
    assert ("FORMER" in said, "acme-sound" in said) == (True, False)


@pytest.mark.slow
def test_an_addition_that_is_hung_up_or_clashes_is_taken_back(install, dsh, project, tmp_path):
    (prefix := tmp_path / "XDG_DATA_HOME/dsh-harness").mkdir(parents=True)  # Empty, so as new.
    install()
    before = contents(prefix)
    (prefix / ".dsh-install-stale/0").mkdir(parents=True)
    # dsh imports it in a child process, after uv has installed it.
    hanging_up = "import os, signal, time\nos.kill(os.getppid(), signal.SIGHUP)\ntime.sleep(60)"
    dsh("plugins", "add", project("acme-hup", source=hanging_up), expect=130)
    assert (contents(prefix), list(prefix.glob(".dsh-install-*"))) == (before, [])

    command = project("acme-command", more='[project.scripts]\ndsh = "acme_command:it"')
    for folder, cause in {
        command: "acme-command has the command `dsh`",
        project("storage-json"): 'the plugin "storage-json", and so does dsh-storage-json',
    }.items():
        assert cause in dsh("plugins", "add", folder, expect=1).stderr
    assert contents(prefix) == before

    plugin = project("acme-du", "acme-lib", more='[tool.uv.sources]\nacme-lib.path = "../acme-lib"')
    plugin.rename(dsh.workspace / "d u")
    dsh("plugins", "add", f"file://{dsh.workspace}/d u", project("acme-lib"))
    shutil.rmtree(dsh.workspace / "d u")
    assert "Removed acme-du." in dsh("plugins", "remove", "./d u").stdout


@pytest.mark.slow
def test_a_plugin_may_need_another_version_than_the_tested_one(install, project):
    assert "other versions" in install(project("acme-idna", "idna<3.11"))


@pytest.mark.slow
def test_adding_to_a_uv_tool_and_then_upgrading(install, dsh, project, clone, tmp_path):
    source = f"dsh-harness[ssh] @ git+{clone.as_uri()}#subdirectory=packages/apps/dsh-harness"
    subprocess.run(["uv", "tool", "install", "-q", "--python", sys.executable, source], check=True)
    (clone / "profiles/new.toml").write_text('description = "Newer"')
    head = commit(clone)
    subprocess.run(["uv", "tool", "upgrade", "-q", "dsh-harness"], check=True)
    assert dsh("--version").stdout == f"dsh 0.1.0 (commit {head[:12]})\n"
    (clone / "profiles/new.toml").write_text('description = "Newest"')
    commit(clone)

    assert "tools/install" in dsh("plugins", "add", project("acme", "dsh-lsp"), "tracing").stderr
    assert head[:12] in dsh("--version").stdout
    dsh("plugins", "add", "tool-lsp")
    install(root=clone)
    assert "Newest" in dsh("profile", "list").stdout
    assert plugins(dsh) >= {"acme", "tracing", "tool-lsp", "fs-ssh"}
    assert not (tmp_path / "UV_TOOL_DIR/dsh-harness").exists()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["as a tool", "from wheels"])
def test_upgrading_the_first_release(install, dsh, project, tmp_path, way):
    git(tmp_path, "clone", "-q", "--no-checkout", ROOT, old := tmp_path / "old")
    git(old, "checkout", "-q", RELEASE)
    subprocess.run([sys.executable, old / "tools/wheels"], check=True)
    wanted = ["-q", "-c", old / "dist/constraints.txt", "dsh-harness[ssh,images]"]
    plugin, into = project("acme", "dsh-kernel==0.1.0"), []
    if way == "as a tool":
        source = (
            f"dsh-harness[ssh,images] @ git+{old.as_uri()}#subdirectory=packages/apps/dsh-harness"
        )
        argv = ["uv", "tool", "install", "-q", "--python", sys.executable, source, "--with", plugin]
    else:
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, tmp_path / "env"], check=True)
        argv = ["uv", "pip", "install", "--python", tmp_path / "env", *wanted, plugin]
        dsh.program, into = str(tmp_path / "env/bin/dsh"), ["--into", tmp_path / "env"]
    subprocess.run(argv, check=True)
    assert dsh("--version").stdout == "dsh 0.1.0\n"
    shutil.rmtree(plugin)
    shutil.rmtree(old)

    install(*into)
    assert dsh("--version").stdout == f"dsh {dsh_launch.Build(*of_checkout(ROOT)).describe()}\n"
    assert plugins(dsh) >= {"acme", "fs-ssh", "ssh-command", "rules"}
    assert "The tests pass" in dsh("demo").stderr
    assert "pillow" in dsh("plugins", "remove", "images").stdout


# Machines that lack things


@pytest.mark.slow
def test_an_archive_with_an_old_python_and_no_uv(install, dsh, clone, find_python, tmp_path):
    shutil.rmtree(clone / ".git")
    old, newer = find_python("3.9"), Path(os.path.realpath(sys.executable))
    (folder := tmp_path / "path").mkdir()
    (folder / newer.name).symlink_to(newer)
    path = f"{folder}:/usr/bin:/bin"
    assert not shutil.which("uv", path=path)
    assert "(commit unknown)" in install(root=clone, python=old, PATH=path)
    shutil.rmtree(clone)
    dsh("plugins", "add", "tool-lsp", env={"PATH": path})


@pytest.mark.slow
def test_an_install_whose_python_has_gone_is_mended(install, dsh, tmp_path):
    install("tool-lsp")
    (python := tmp_path / "XDG_DATA_HOME/dsh-harness/bin/python").unlink()
    python.symlink_to(tmp_path / "gone")
    install()
    assert "tool-lsp" in plugins(dsh)


def test_what_is_not_ours_is_left_alone(install, dsh, tmp_path):
    (other := Path(dsh.program)).parent.mkdir()
    other.write_text("Another dsh")
    assert "is another program" in install(expect=1)
    assert "not installed" in install("--uninstall")
    assert "not a virtual environment" in install("--into", other.parent, expect=1)
    assert (os.listdir(other.parent), other.read_text()) == (["dsh"], "Another dsh")


@pytest.mark.parametrize("kind", ["folder", "environment", "link"])
def test_uninstalling_deletes_only_dshs_own_environment(install, tmp_path, kind):
    (prefix := tmp_path / "XDG_DATA_HOME/dsh-harness").mkdir(parents=True)
    (prefix / "notes.txt").write_text("Mine")
    if kind != "folder":
        (prefix / "pyvenv.cfg").touch()
    if kind == "link":
        (prefix / ".dsh-install.lock").touch()
        prefix.symlink_to(prefix.rename(tmp_path / "elsewhere"))
    else:
        assert "Move it away" in install(expect=1)
    assert "Nothing was removed" in install("--uninstall", expect=1)
    assert (prefix / "notes.txt").read_text() == "Mine"


def test_uninstalling_takes_no_names(install):
    assert "dsh plugins remove ssh" in install("--uninstall", "ssh", expect=2)


@pytest.fixture
def installation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from devtools import installation

    return installation


def test_only_the_uv_that_dsh_left_is_replaced(installation, monkeypatch, tmp_path):
    monkeypatch.setattr(installation, "TOOLS", tmp_path)
    (copy := tmp_path / "env/bin/uv").parent.mkdir(parents=True)

    def after_installing_with(version):
        (tmp_path / "uv").write_text(version)
        with installation.environment(tmp_path / "env", str(tmp_path / "uv")):
            pass
        return copy.read_text()

    assert [after_installing_with(each) for each in "12"] == ["1", "2"]
    copy.write_text("The user's")
    assert after_installing_with("3") == "The user's"


@pytest.mark.slow
def test_scripts_still_run_after_a_uv_tool_is_taken_over(installation, index, project, tmp_path):
    source = "import sys\ndef it():\n    print(sys.prefix)"
    tool = project("acme", source=source, more='[project.scripts]\nacme = "acme:it"')
    subprocess.run(["uv", "tool", "install", "-q", "--python", sys.executable, tool], check=True)
    with installation.environment(new := tmp_path / "new one", "uv", tmp_path / "UV_TOOL_DIR/acme"):
        shutil.rmtree(tmp_path / "UV_TOOL_DIR")
    assert subprocess.check_output([new / "bin/acme"], text=True) == f"{new}\n"
