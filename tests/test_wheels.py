"""What a user gets from the built wheels, outside the checkout."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from dsh_remote_testing import Machine, Sshd
from dsh_testing.model_server import ModelServer, call
from dsh_testing.suites.attachments import png

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.timeout(600)

IMPORT_ALL = """
import importlib, importlib.metadata, sys

distribution = importlib.metadata.distribution(sys.argv[1])
modules = [file.with_suffix("").parts for file in distribution.files if file.suffix == ".py"]
assert modules
for name in (".".join(parts).removesuffix(".__init__") for parts in modules):
    if name not in sys.argv[2:]:
        importlib.import_module(name)
for point in distribution.entry_points:
    point.load()
"""
# Which of these modules' names exist depends on the C library that Python was built for.
SYSTEM_NAME = re.compile(r"\b(os|signal|fcntl|select|socket|resource|termios|time)\.(\w+)")
PRESENT = """
import sys
print(*(".".join(n) for n in zip(*[iter(sys.argv[1:])] * 2) if hasattr(__import__(n[0]), n[1])))
"""
ACME = """
[project]
name = "acme"
version = "1"
description = "Ships 100% of it"
entry-points."dsh.commands".deploy = "acme"
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
# Modules that are imported only where they can be.
CONDITIONAL = {
    "dsh_attachments_local._images": "It needs the extra",
    "dsh_host.sandbox._windows_launcher": "It needs Windows",
    "dsh_testing.collector": "It needs the extra",
}


@pytest.fixture
def python():
    return sys.executable


@pytest.fixture
def install(wheels, python, dsh, tmp_path):
    """Installs into a clean environment, whose `dsh` the fixture then runs."""
    dsh.program = str(tmp_path / "env/bin/dsh")
    uv("venv", "--python", python, "env", cwd=tmp_path)

    def pip_install(*names):
        options = ["--python", "env/bin/python", "--constraints", wheels / "constraints.txt"]
        uv("pip", "install", *options, *names, cwd=tmp_path)

    return pip_install


def uv(*arguments, cwd):
    subprocess.run(["uv", "--quiet", *arguments], cwd=cwd, check=True)


@pytest.mark.slow
def test_a_sandbox_is_one_install_and_a_few_slots(install, dsh):
    local = subprocess.run(
        [Path(sys.executable).with_name("dsh"), "profile", "show", "local"],
        capture_output=True,
        text=True,
        check=True,
    )
    slots = tomllib.loads(local.stdout)
    install("dsh-cli", *(f"dsh-{slot['use']}" for slot in slots.values() if isinstance(slot, dict)))
    profile, outside = dsh.home / "mine.toml", dsh.workspace.parent / "outside"
    profile.write_text('extends = "local"\n[shell]\nuse = "bash-sandbox"\n')
    missing = dsh("profile", "check", profile, expect=2).stderr
    assert '"bash-sandbox" is not installed. Run: dsh plugins add bash-sandbox' in missing
    assert "Did you mean" not in missing

    install("dsh-bash-sandbox")
    advice = dsh("profile", "check", profile, expect=2).stderr.partition("Slots to add:")[2]
    assert set(tomllib.loads(advice)) == {"sandbox", "sandbox-policy"}
    profile.write_text(profile.read_text() + advice)
    assert "file tools are unconfined" in dsh("profile", "check", profile).stderr

    def try_to_write(*arguments):
        step = call("bash", command=f"touch inside {outside}", description="Write")
        with ModelServer([step, "ok"]) as server:
            dsh("run", "go", "--profile", profile, *arguments, server=server)
        return (dsh.workspace / "inside").exists(), outside.exists()

    assert try_to_write("--set", "sandbox-policy.mode=workspace-write") == (True, False)

    install("dsh-harness")
    assert "The tests pass" in dsh("demo").stderr
    profile.write_text('extends = "default"\nshell.use = "bash-local"\n')
    assert try_to_write() == (True, True)


def test_a_missing_extra_is_one_line_and_a_strangers_command_is_listed(install, dsh, tmp_path):
    (project := tmp_path / "acme").mkdir()
    (project / "pyproject.toml").write_text(ACME)
    (project / "acme.py").write_text("add_arguments = id\ndef main(options):\n    return 7\n")
    install("dsh-harness", project)
    (line,) = dsh("profile", "check", "full", expect=2).stderr.splitlines()
    assert line.endswith("Run: dsh plugins add full")
    assert "dsh plugins add web" in dsh("web", expect=2).stderr
    assert re.search(r"deploy +Ships 100% of it", dsh("--help").stdout)
    dsh("deploy", expect=7)


def test_the_default_install_is_small_and_takes_images(install, dsh, tmp_path):
    install("dsh-harness")
    files = [path for path in (tmp_path / "env/lib").rglob("*") if path.suffix != ".pyc"]
    assert 10e6 < sum(path.stat().st_size for path in files if path.is_file()) < 40e6

    (dsh.workspace / "small.png").write_bytes(png())
    (dsh.workspace / "wide.png").write_bytes(png(8100, 10))
    script = [call("read_image", file_path="wide.png"), "Seen"]

    def look():
        with ModelServer(script) as server:
            dsh("run", "Look", "--model=anthropic/x", "--attach=small.png", server=server)
        return server.requests[-1].text

    seen = look()
    assert seen.count("<image image/png>") == 1
    assert "extra `images`" in seen
    install("dsh-harness[images]")
    assert look().count("<image image/png>") == 2


@pytest.mark.only_on("linux")
@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.13", "3.14"])
class TestOnCondasPython:
    """It is built for an old C library, and so lacks functions such as `os.memfd_create`."""

    @pytest.fixture
    def python(self, conda_python, version):
        return conda_python(version)

    def test_it_confines_commands_here_and_on_the_far_side(self, install, dsh, python, version):
        install("dsh-harness[ssh]")

        def work(workspace, subject, *arguments):
            found = json.loads(dsh("doctor", "--json", *arguments).stdout)
            details = {each["subject"]: each["detail"] for each in found}
            assert (details["Sandbox"], f"{version}." in details[subject]) == ("bubblewrap", True)
            script = [
                call("bash", command="echo one > a; touch /usr; cat /proc/self/status"),
                call("read", file_path="a"),
                call("edit", file_path="a", old_string="one", new_string="two"),
                call("grep", pattern="tw."),
                "done",
            ]
            with ModelServer(script) as server:
                done = dsh("run", "go", *arguments, server=server, env={"PYTHONWARNINGS": "error"})
            shell, *_, found = server.requests[-1].results
            assert "Read-only file system" in shell
            assert "Seccomp:\t2" in shell
            assert "two" in found
            assert "Warning" not in done.stderr
            dsh("undo", "--yes", *arguments)
            assert not (workspace / "a").exists()

        work(dsh.workspace, "python")
        with Machine(python) as machine, Sshd(machine) as sshd:
            cwd = machine.workspace()
            box = {"host": "box", "cwd": cwd, "config_file": sshd.config_file}
            arguments = ["--profile=ssh", *(f"--set=ssh.{key}={box[key]}" for key in box)]
            work(machine.peek(cwd), "remote python", *arguments)

    def test_no_source_counts_on_a_name_that_it_lacks(self, python):
        used = {
            name
            for source in ROOT.glob("packages/*/dsh-*/src/**/*.py")
            for text in [source.read_text(encoding="utf-8")]
            for name in SYSTEM_NAME.findall(text)
            if 'hasattr({}, "{}")'.format(*name) not in text
        }

        def present(python, names):
            argv = [python, "-c", PRESENT, *(part for name in names for part in name)]
            return set(subprocess.check_output(argv, text=True).split())

        assert "os.fork" in (there := present(python, used))
        assert present(sys.executable, used) - there == set()


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("version", ["3.11", "3.13", "3.14"])
class TestOnEachPython:
    @pytest.fixture
    def python(self, find_python, version):
        return find_python(version)

    def test_the_demo_runs(self, install, dsh, version):
        install("dsh-harness")
        assert f" {version}." in dsh("doctor").stdout
        assert "The tests pass" in dsh("demo").stderr

    def test_each_wheel_imports_with_only_what_it_declares(self, install, wheels, tmp_path):
        names = sorted(wheel.name.partition("-")[0] for wheel in wheels.glob("*.whl"))
        assert len(names) == len(list(ROOT.glob("packages/*/dsh-*/pyproject.toml")))
        # Bytecode outlives its package, or most of the time would go into compiling.
        isolated = [tmp_path / "env/bin/python", "-I", f"-Xpycache_prefix={tmp_path}/bytecode"]
        failures = {}
        for name in names:
            install("--exact", name)
            argv = [*isolated, "-c", IMPORT_ALL, name, *CONDITIONAL]
            if (done := subprocess.run(argv, capture_output=True, text=True)).returncode:
                failures[name] = done.stderr[-400:]
        assert not failures, "\n".join(f"{name}: {error}" for name, error in failures.items())
