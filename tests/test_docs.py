"""Every example in the manual runs, and its links and options exist."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from dsh_cli import SHIPPED_PROFILES
from dsh_remote_testing import Machine, Sshd
from dsh_runtime import Blueprint
from dsh_slash import SlashCommands
from dsh_testing.model_server import ModelServer, call

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/*/README.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)

# Examples that nothing runs, by page and a part of their text.
NOT_RUN = {
    ("seams.md", "graph LR"): "It is a picture, which tools/sync checks",
    ("architecture.md", "flowchart"): "It is a picture",
    ("remote.md", "E2B_API_KEY"): "It is a paid service. test_remote_worlds.py emulates it",
    ("limits.md", "tools/test"): "It runs tests, as the suite does anyway",
    ("harbor.md", "harbor run"): "It needs Docker. test_harbor.py runs Harbor on a stand-in",
    ("undo.md", "WILL"): "It is a sample of output",
    ("dsh-jsonrpc/README.md", "Dialect"): "It is a fragment, and leaves its peer to the reader",
    ("dsh-shell/README.md", "make serve"): "It is a fragment, and leaves its project to the reader",
    ("dsh-testing/README.md", "my_mounts"): "It is a fragment, of which the tutorial has a whole",
}
LINES_NOT_RUN = {
    r"python3 tools/test\b.*": "It is what runs this test",
    r"dsh login +# .*": "It waits for keys, which test_chat.py presses",
    r"dsh +# chat": "It waits for keys, which test_chat.py presses",
}


class Block(NamedTuple):
    page: str
    line: int
    language: str
    code: str

    def __repr__(self):
        return f"{self.page}:{self.line}"


BLOCKS = [
    Block(
        page.relative_to(ROOT).as_posix(), text.count("\n", 0, found.start()) + 1, *found.groups()
    )
    for page in PAGES
    for text in [page.read_text()]
    for found in FENCED.finditer(text)
]
TAKEN = set()


def take(page, part=""):
    """The examples of a page that hold `part`. The caller answers for them."""
    found = [b for b in BLOCKS if f"/{b.page}".endswith(f"/{page}") and part in b.code]
    found = [block for block in found if page != "README.md" or block.page == page]
    assert found, f"{page} has no example with {part!r}"
    TAKEN.update(found)
    return found


def runs(page, *parts):
    """Gives a test `code`: the example that holds each part, one after the other."""
    blocks = [take(page, part) for part in parts]
    assert all(len(found) == 1 for found in blocks), f"{parts} are ambiguous: {blocks}"
    return pytest.mark.parametrize("code", ["".join(found[0].code for found in blocks)], ids=[page])


def fixing(seen):
    """A model that ends each turn by writing a file, if it has the tools."""
    if "get_check_code" in seen.tools:
        return seen.last_result or call("get_check_code")
    if "owner_of" in seen.tools:
        return call("structured_output", team="payments")
    return "Done." if seen.results else call("bash", command="touch fixed")


class Index(BaseHTTPRequestHandler):
    """uv asks this first. It sends uv on to the usual index, but never with a dsh name."""

    def do_GET(self):
        name = self.path.strip("/").rpartition("/")[2]
        self.server.asked.append(name)
        self.send_error(403 if name.startswith("dsh") else 404)

    def log_message(self, *_):
        pass


@pytest.fixture
def index():
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/simple"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def model():
    with ModelServer(fixing, key="...") as server:
        yield server
    assert not server.refusals


@pytest.fixture
def run(dsh, model, index, tmp_path):
    """Runs an example in the workspace, and gives its output. No dsh name may reach an index."""

    def run(code, program=("bash", "-euo", "pipefail"), *, cwd=dsh.workspace, first=(), **env):
        for line in LINES_NOT_RUN:
            code = re.sub(f"(?m)^{line}$", "", code)
        path = [*first, Path(sys.executable).parent, os.environ["PATH"]]
        env |= {"PATH": os.pathsep.join(map(str, path)), "UV_INDEX": index.url}
        env |= {"UV_TOOL_DIR": tmp_path / "tools", "UV_TOOL_BIN_DIR": tmp_path / "bin"}
        env |= {"XDG_DATA_HOME": tmp_path / "data"}
        ours = ("PYTEST_", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        done = subprocess.run(
            [*program, "-c", code],
            cwd=cwd,
            env=inherited | model.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert [name for name in index.asked if name.startswith("dsh")] == []
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


def test_every_example_is_run_or_has_a_reason():
    for page, part in NOT_RUN:
        take(page, part)
    assert [block for block in BLOCKS if block not in TAKEN] == []
    for line in LINES_NOT_RUN:
        assert any(re.search(f"(?m)^{line}$", block.code) for block in BLOCKS), line


# Installing


def test_the_index_sees_a_name_that_is_fetched(run, index):
    with pytest.raises(AssertionError, match="dsh-harness"):
        run(f"uv pip install --default-index {index.url} --target here dsh-harness")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("blocks", [take("tutorial.md")], ids=["tutorial.md"])
@pytest.mark.slow
def test_the_tutorial(run, clone, index, blocks):
    def step(block):
        if block.language == "sh":
            return block.code
        return f"cat > {block.code.split()[1]} <<'EOF'\n{block.code}EOF\n"

    output = run("".join(map(step, blocks)) + "command -v dsh pytest", cwd=clone)
    project = clone.with_name("acme-storage")
    assert re.search(r"= \d+ passed in", output)
    assert re.search(r"Storage +acme-storage +provider", output)
    assert '[storage]\nuse = "acme-storage"' in output
    assert f"{project}/.venv/bin/dsh\n{project}/.venv/bin/pytest" in output
    (record,) = project.glob("records/*/*.json")
    assert json.loads(json.loads(record.read_text())[2])["sessionId"] in output
    assert "pydantic" in index.asked


README_INSTALL = take("README.md", "tools/install")[0].code
INSTALL, AND_EXTRAS, UNINSTALL, INTO, AS_A_TOOL = (
    take("getting-started.md", part)[0].code
    for part in ("tools/install\n", "plugins add", "--uninstall", "--into", "uv tool install")
)
HAS_EXTRAS = "-c 'import PIL, paramiko, dsh_attachments_local._images'"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("version", "code"),
    [("3.11", README_INSTALL), ("3.14", f"{INSTALL.strip()} ssh"), ("3.13", AS_A_TOOL)],
    ids=["3.11", "3.14", "as a tool"],
)
def test_installing_the_command(run, clone, index, find_python, tmp_path, version, code):
    run(code, cwd=clone, UV_PYTHON=find_python(version))
    moved, ours = clone.rename(tmp_path / "moved away"), {"first": [tmp_path / "bin"]}
    output = run("command -v dsh; dsh demo; dsh doctor; dsh plugins", **ours)
    commit = f"(commit {run('git rev-parse HEAD', cwd=moved)[:12]})"
    for words in (
        f"{tmp_path}/bin/dsh\n",
        "The tests pass",
        f" {version}.",
        "ssh-paramiko",
        commit,
    ):
        assert words in output
    assert "pydantic" in index.asked
    assert "Removed dsh" in run(UNINSTALL, cwd=moved, **ours)
    assert not [*tmp_path.glob("bin/*"), *tmp_path.glob("*/dsh-harness")]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@runs("getting-started.md", "tools/wheels")
def test_installing_the_wheels_with_pip(run, clone, index, tmp_path, code):
    run(f"python3 -m venv {tmp_path}/mine")
    mine = {"first": [tmp_path / "mine/bin"], "PIP_EXTRA_INDEX_URL": index.url}
    run(code, cwd=clone, **mine)
    assert "The tests pass" in run("dsh demo; ! python3 -c 'import PIL' 2>/dev/null", **mine)
    run(f"{AND_EXTRAS}python3 {HAS_EXTRAS}", **mine)
    with (clone / "packages/fs/dsh-fs/src/dsh_fs/__init__.py").open("a") as source:
        source.write("CHANGED = True\n")
    assert ".dirty" in run(f"{code}python3 -c 'from dsh_fs import CHANGED'", cwd=clone, **mine)
    assert "pydantic" in index.asked


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_installing_into_an_environment(run, clone):
    run(f"{INTO}. ../my-env/bin/activate\n{AND_EXTRAS}python {HAS_EXTRAS}", cwd=clone)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@runs("README.md", "tools/dsh demo")
@pytest.mark.parametrize("more", take("getting-started.md", "tools/dsh"), ids=repr)
def test_working_in_the_clone(run, clone, index, code, more):
    extras = f". .venv/bin/activate\n{AND_EXTRAS}python {HAS_EXTRAS}\n"
    where = "dsh plugins add tool-lsp; python -c 'import dsh_tool_lsp as it; print(it)'"
    output = run(code + more.code + extras + where, cwd=clone)
    assert "The tests pass" in output
    assert f"{clone}/packages/lsp/dsh-tool-lsp/src/" in output
    assert "pydantic" in index.asked


@runs("contributing.md", "[tool.dsh]")
@pytest.mark.slow
def test_adding_a_package(run, clone, code):
    (source := clone / "packages/shell/dsh-mine/src/dsh_mine").mkdir(parents=True)
    (source / "__init__.py").write_text("import dsh_shell\n")
    (source.parents[1] / "README.md").touch()
    (manifest := source.parents[1] / "pyproject.toml").write_text(code.replace("NAME", "mine"))
    run("python3 tools/sync", cwd=clone)
    assert '"dsh-shell==' in manifest.read_text()


# Commands


@runs("getting-started.md", "dsh demo  ", "dsh undo")
def test_a_first_task(run, dsh, code):
    output = run(code)
    assert "The tests pass" in output
    assert "touch fixed" in output
    assert not (dsh.workspace / "fixed").exists()


@runs("command-line.md", "dsh run")
def test_the_command_line(run, model, code):
    run(f"git init -q; echo old > file; git add file; echo new > file\n{code}")
    assert "+new" in model.requests[-1].text


@runs("security.md", "dsh sandbox")
def test_trying_the_sandbox(run, code):
    assert "allowed" in run(code).split()


@runs("sessions.md", "--resume")
def test_resuming(run, dsh, model, code):
    run("dsh run Begin")
    run(code.replace(" ID ", f" {dsh.log().stem} "))
    assert {"Begin", "Now add a test", "Review it"} <= set(model.requests[-1].prompts)


@runs("sessions.md", "dsh sessions task")
def test_a_session_as_a_task(run, dsh, code):
    (dsh.workspace / "test_it.py").write_text("def test_it():\n    open('fixed').close()\n")
    run("dsh run Fix")
    assert "and passes after." in run(code.replace(" ID ", f" {dsh.log().stem} "))


@runs("recall.md", "dsh sessions search")
def test_searching_sessions(run, code):
    output = run(f"dsh run 'A leap year breaks the connection pool: timeout' 2>/dev/null\n{code}")
    assert output.count("prompt: A leap year") == 2


@runs("goals.md", "--until")
def test_a_goal(run, dsh, code):
    (dsh.workspace / "test_it.py").write_text("def test_it():\n    open('fixed').close()\n")
    assert "Goal met." in run(code)


@runs("race.md", "--best-of")
def test_a_race(run, dsh, code):
    (dsh.workspace / "test_it.py").write_text("def test_it():\n    open('fixed').close()\n")
    assert "is applied. It changed fixed." in run(code)


@runs("worktrees.md", "dsh worktrees merge")
@pytest.mark.slow
def test_a_worktree(run, dsh, code):
    run("git init -q; git config user.name Test; git config user.email test@example.com")
    assert "Merged into" in run(f"git commit -qm First --allow-empty\n{code}")
    assert (dsh.workspace / "fixed").exists()


@runs("keys.md", "dsh logout")
def test_logging_in_and_out(run, dsh, code):
    (manager := dsh.home / "pass").write_text("#!/bin/sh\necho sk-$2")
    manager.chmod(0o755)
    run(code, first=[dsh.home])
    assert list(json.loads((dsh.home / "credentials.json").read_text())["keys"]) == ["anthropic"]


@runs("models.md", "OPENAI_BASE_URL")
def test_a_local_server_with_no_key(run, code):
    with ModelServer(["Explained."], key=None) as server:
        code = code.replace("http://127.0.0.1:8080/v1", server.env["OPENAI_BASE_URL"])
        assert "Explained." in run(f"unset OPENAI_API_KEY\n{code}")


@runs("models.md", "replay/path")
@pytest.mark.parametrize("script", take("models.md", '"calls"'), ids=repr)
def test_a_script_and_its_replay(run, dsh, code, script):
    (dsh.home / "script.json").write_text(script.code)
    assert "There are two files." in run(f"dsh run Look --model replay/{dsh.home}/script.json")
    assert "There are two files." in run(code.replace("path/to/session.jsonl", str(dsh.log())))


@pytest.mark.only_on("linux")
@pytest.mark.parametrize(
    "block", take("README.md", "ssh.host") + take("remote.md", "ssh.host"), ids=repr
)
def test_the_swap_to_another_machine(run, dsh, block):
    with Machine() as machine, Sshd(machine) as sshd:
        (dsh.home / "profiles").mkdir()
        on_loopback = f'extends = "ssh"\nssh.config_file = "{sshd.config_file}"'
        (dsh.home / "profiles/ssh.toml").write_text(on_loopback)
        run(block.code.replace("/srv/app", workspace := machine.workspace()))
        assert (machine.peek(workspace) / "fixed").exists()


@runs("batch.md", "dsh batch")
@pytest.mark.parametrize("task", take("batch.md", '"prompt"'), ids=repr)
def test_a_batch(run, dsh, code, task):
    (dsh.workspace / "tasks.jsonl").write_text(task.code)
    (project := dsh.workspace / "calendar").mkdir()
    (project / "test_it.py").write_text("def test_it():\n    open('fixed').close()\n")
    (dsh.home / "profiles").mkdir()
    priced = 'extends = "default"\nllm-deepseek.price = { input = 1.0, output = 1.0 }'
    (dsh.home / "profiles/default.toml").write_text(priced)
    run(code)
    results = (dsh.workspace / "results/results.jsonl").read_text().splitlines()
    assert {json.loads(line)["verdict"] for line in results} == {"passed"}


@runs("compare.md", "dsh compare")
def test_a_comparison(run, dsh, code):
    (dsh.workspace / "tasks.jsonl").write_text('{"id": "a", "prompt": "Fix it", "verify": "true"}')
    run(code)
    assert "1 task" in (dsh.workspace / "comparison.html").read_text()


# Files


@runs("skills.md", "$ARGUMENTS")
def test_a_skill(run, dsh, model, code):
    (folder := dsh.workspace / ".agents/skills/release").mkdir(parents=True)
    (folder / "SKILL.md").write_text(code)
    run("dsh run '/release v2'")
    assert "then tag v2." in model.requests[0].text


@runs("skills.md", "argument-hint")
def test_a_command(run, dsh, model, code):
    (folder := dsh.workspace / ".agents/commands").mkdir(parents=True)
    (folder / "fix.md").write_text(code)
    run("mkdir docs; echo 'Use tabs.' > docs/style.md; dsh run '/fix 12 high'")
    assert "Fix issue 12 with priority high." in model.requests[0].text
    assert "Use tabs." in model.requests[0].text


@runs("projects.md", "dsh trust")
def test_trusting_a_project(run, dsh, code):
    (dsh.workspace / ".mcp.json").write_text('{"mcpServers": {"a": {"command": "true"}}}')
    assert re.search('(?s)the server "a" runs true.*is no longer trusted', run(code))


@runs("subagents.md", "tools: Read")
def test_a_markdown_agent(run, dsh, model, code):
    (folder := dsh.workspace / ".agents/agents").mkdir(parents=True)
    (folder / "reviewer.md").write_text(code)
    run("dsh run Go")
    assert "- reviewer: Reviews a change." in model.requests[0].text


@runs("log-format.md", "dsh-python/session", "turn/start")
def test_a_log(dsh, code):
    name = json.loads(code.splitlines()[0])["id"]
    (dsh.home / "sessions").mkdir()
    (dsh.home / f"sessions/{name}.jsonl").write_text(code)
    assert '"turn/start"' in dsh("sessions", "export", name, "--format=jsonl").stdout


@runs("editors-and-sdks.md", "agent_servers")
def test_an_editors_settings(dsh, code):
    entry = json.loads(code)["agent_servers"]["dsh"]
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    assert entry["command"] == "dsh"
    server = dsh.start(*entry["args"], env=entry["env"], stdin=subprocess.PIPE)
    print(json.dumps(hello), file=server.stdin, flush=True)
    assert json.loads(server.stdout.readline())["result"]["protocolVersion"] == 1


take("embedding.md", "Starlette")  # test_embedding.py serves it.
take("plugins.md")  # test_plugins.py runs these.
PROFILES = [block for block in BLOCKS if block.language == "toml" and block not in TAKEN]
TAKEN.update(PROFILES)


@pytest.mark.parametrize("block", PROFILES, ids=repr)
def test_a_profile_is_valid(tmp_path, block):
    """It is planned and not started, so no host that it names is reached."""
    parent = "" if block.code.startswith("extends") else 'extends = "full"\n'
    (path := tmp_path / "example.toml").write_text(parent + block.code)
    assert Blueprint.load(path, shipped=SHIPPED_PROFILES).mounts()


# Python


@pytest.mark.parametrize("block", take("python.md"), ids=repr)
def test_the_python_api(run, block):
    assert re.search("completed|payments", run(block.code, [sys.executable, "-Werror"]))


@runs("code-mode.md", "asyncio.gather")
async def test_a_program(served, dsh, code):
    (dsh.workspace / "a.py").write_text("import old_name")
    script = [call("run_code", code=code), lambda seen: seen.last_result]
    async with served(script, "deepseek", profile="full") as (harness, _):
        assert (await harness.run("Rename it")).text == "1 of 1 files changed"
    assert (dsh.workspace / "a.py").read_text() == "import new_name"


@runs("models.md", "import ModelServer")
def test_the_scripted_server(run, code):
    assert "> bash ls" in run(code, [sys.executable])


@runs("editors-and-sdks.md", "deepseek_harness")
def test_the_published_client(run, dsh, tmp_path, code):
    version = re.search(r"client, version (\S+),", (ROOT / "docs/editors-and-sdks.md").read_text())
    run(f"uv pip install --no-deps --target {tmp_path}/client deepseek-harness-sdk=={version[1]}")
    code = code.replace("/path/to/dsh", dsh.program).replace("~/.dsh", str(dsh.home))
    assert "Done." in run(code, [sys.executable], PYTHONPATH=tmp_path / "client")


@runs("architecture.md", "@plugin")
async def test_a_plugin_with_a_tool(served, tmp_path, monkeypatch, code):
    (tmp_path / "uptime").write_text("#!/bin/sh\necho up 3 days")
    (tmp_path / "uptime").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (path := tmp_path / "mine.py").write_text(code)
    script, mine = [call("uptime"), lambda seen: seen.last_result], {"mine.use": str(path)}
    async with served(script, "deepseek", set=mine) as (harness, _):
        assert "up 3 days" in (await harness.run("How long?")).text


@runs("chat.md", "@plugin")
async def test_a_plugin_with_a_command(served, tmp_path, code):
    (path := tmp_path / "mine.py").write_text(code)
    slots = {"mine.use": str(path), "slash-commands.use": "slash-registry"}
    async with served([], "deepseek", set=slots) as (harness, _), harness.agent() as chat:
        choices = await chat.agent.scope.get(SlashCommands).completions(chat.agent)
        assert "id" in [choice.value for choice in choices]


# Prose


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []


def test_commands_in_prose_have_their_options_and_install_nothing():
    options = {}
    for section in (ROOT / "docs/reference.md").read_text().split("\n### dsh ")[1:]:
        known = options.setdefault(section.split()[0], {"--help", "--debug"})
        known.update(re.findall(r"`(--[\w-]+)`", section.partition("\n## ")[0]))
    wrong = []
    for page in PAGES:
        for span in re.findall("`([^`]+)`", FENCED.sub("", page.read_text())):
            if command := re.match(r"dsh ([a-z]+)\b", span):
                used = set(re.findall(r"--[\w-]+", span))
                if command[1] not in options or used - options[command[1]]:
                    wrong.append(f"{page.name}: {span}")
            elif re.search(r"\b(pip|pipx|uv|uvx)\s.*\bdsh", span):
                wrong.append(f"{page.name}: {span} belongs in an example, which is run")
    assert wrong == []
