"""Many users in one process: the guide's service, and the arguments of `open`."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import anyio
import httpx2
import pytest

import dsh_harness
from dsh_harness import Answer, DshError
from dsh_shell import Command, Shell
from dsh_testing.model_server import ModelServer, call, calls

pytestmark = pytest.mark.only_on("linux")
GUIDE = (Path(__file__).parents[1] / "docs/embedding.md").read_text()
WHY = {"justification": "To test."}


def obeying(seen):
    """Makes the calls that the latest prompt lists, and answers with their results."""
    orders = [json.loads(text) for text in seen.prompts if text.startswith('[["')]
    if seen.messages[-1].role == "tool":
        return json.dumps(seen.results[-len(orders[-1]) :])
    return calls(*(call(name, **given) for name, given in orders[-1])) if orders else "Done."


def bash(command, **more):
    return "bash", {"command": command, **more}


def read(path):
    return "read", {"file_path": str(path)}


async def results(harness, *orders, **options):
    async with harness.agent(**options) as agent:
        result = await agent.run(json.dumps(orders))
    assert result.reason == "completed", result
    return json.loads(result.text)


@pytest.fixture
def model():
    with ModelServer(obeying) as server:
        yield server


@pytest.fixture
def users(tmp_path):
    return tmp_path.resolve() / "users"


@pytest.fixture
def open_for(users, model):
    def open_for(name, *profile, env=(), **options):
        (users / name / "work").mkdir(parents=True, exist_ok=True)
        places = {"cwd": users / name / "work", "home": users / name / "home"}
        return dsh_harness.open(*profile, env=model.env | dict(env), **places | options)

    return open_for


# The guide


@pytest.fixture
def service(tmp_path, users, model):
    (tmp_path / "service.py").write_text(re.search(r"(?s)```python\n(.*?)```", GUIDE)[1])
    env = {"USERS_FOLDER": str(users), "USER_TOKENS": json.dumps({"t-a": "a", "t-b": "b"})}
    env |= os.environ | model.env | {"SERVICE_NOTE": "of-the-service"}

    @contextmanager
    def service():
        argv = [sys.executable, "-m", "uvicorn", "service:app", "--port=0", "--no-access-log"]
        argv.append("--timeout-graceful-shutdown=1")
        with subprocess.Popen(argv, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as up:
            try:
                url = next(found[0] for line in up.stderr if (found := re.search(r"http\S+", line)))

                def send(user, method, path, **body):
                    headers = {"authorization": f"Bearer t-{user}"}
                    return httpx2.request(
                        method, url + path, headers=headers, json=body, timeout=60
                    )

                yield up, send
                if up.poll() is None:
                    up.terminate()
                    assert "Traceback" not in up.communicate(timeout=60)[1]
            finally:
                up.kill()

    return service


def test_the_guides_service_keeps_users_apart_and_asks_durably(service, users, model, dsh):
    def task(user, *orders, **more):
        return send(user, "POST", "/tasks", text=json.dumps(orders), **more).json()

    def question(user):
        [found] = dsh.wait_until(lambda: send(user, "GET", "/questions").json()).items()
        return found

    notes = users / "a/work/notes"
    with ThreadPoolExecutor() as pool, service() as (process, send):
        session = task("a", bash("echo private-to-a > notes"))["session"]
        assert "You work for a." in model.requests[-1].system
        assert send("a", "DELETE", "/workspace").status_code == 200

        seen = task("b", read(notes), bash(f"cat {notes} {users}/a/home/sessions/*; env"))["text"]
        assert "LANG=C.UTF-8" in seen
        assert not re.search(f"private-to-a|of-the-service|USER_TOKENS|{model.key}", seen)
        assert task("b", bash("true"), session=session) == {"error": "SESSION_NOT_FOUND"}

        cut_off = pool.submit(task, "a", bash("rm notes"), session=session)
        key, asked = question("a")
        assert "rm notes" in asked["details"]
        assert send("b", "POST", f"/questions/{key}", allow=True).status_code == 404
        process.kill()
        assert cut_off.exception()
    log = (users / f"a/home/sessions/{session}.jsonl").read_text()
    assert json.loads(log.splitlines()[-1])["type"] == "approval/asked"
    assert notes.exists()

    with ThreadPoolExecutor() as pool, service() as (process, send):
        again = pool.submit(task, "a", bash("rm notes"), session=session)
        send("a", "POST", f"/questions/{question('a')[0]}", allow=True)
        assert again.result()["reason"] == "completed"
        assert task("a", bash("true"), session=5) == {"error": "SESSION_NOT_FOUND"}
        pool.submit(task, "a", bash("rm other"))
        question("a")
        process.terminate()
        assert "Application shutdown complete" in process.communicate(timeout=60)[1]
    assert not notes.exists()


# Isolation


async def test_no_tool_reaches_another_user_or_the_service(
    open_for, users, model, monkeypatch, tmp_path
):
    for name in ("SERVICE_NOTE", "JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "LOCPATH"):
        monkeypatch.setenv(name, "/classified-variable")
    monkeypatch.setenv("HOME", str(own := tmp_path / "service"))
    for name in ("CLAUDE.md", "skills/x/SKILL.md", "agents/x.md"):
        (path := own / ".claude" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("---\nname: x\ndescription: classified-setup\n---\nclassified-setup")
    shared = Path(f"/dev/shm/dsh-test-{os.urandom(4).hex()}")
    theirs = users / "later/work/notes.md"

    async with AsyncExitStack() as stack:
        stack.callback(shared.unlink)
        shared.write_text("classified-memory")
        harness = await stack.enter_async_context(open_for("a", "full", env={"NOTE": "given"}))
        agent = await stack.enter_async_context(harness.agent())
        await agent.run(json.dumps([bash(f"ln -s {theirs} link; ln -s {theirs} AGENTS.md")]))

        other = await stack.enter_async_context(open_for("later"))
        write = bash(f"echo classified-file | tee {theirs} $TMPDIR/t ~/h >/dev/null; echo $TMPDIR")
        temp = (await results(other, write))[0].split()[0]
        assert theirs.read_text() == Path(temp, "t").read_text() == "classified-file\n"
        [log] = (users / "later/home/sessions").glob("*.jsonl")
        paths = [theirs, "link", log, f"{temp}/t", users / "later/home/user/h", shared]
        paths += [own / ".claude/CLAUDE.md", f"/proc/{os.getpid()}/environ", "/proc/self/environ"]
        orders = [
            bash("echo $NOTE; echo mine > ~/file && cat ~/file; env; cat /proc/*/environ"),
            bash(f"cat {' '.join(map(str, paths))}"),
            bash("cat notes.md", workdir=str(theirs.parent)),
            *map(read, paths),
            *(("grep", {"pattern": "classifie.", "path": str(p)}) for p in (users, ".", shared)),
            ("glob", {"pattern": "**/*.jsonl", "path": str(users)}),
            ("write", {"file_path": str(theirs), "content": "changed"}),
        ]
        model.requests.clear()
        said = json.loads((await agent.run(json.dumps(orders))).text)
        await agent.run(" ".join(f"@{path}" for path in paths))

    assert said[0].startswith("given\nmine\n")
    assert all(text.startswith("Error: ") for text in said[3:12]), said
    assert "is hidden" not in said[1] + said[2]
    assert model.key not in str(said)
    assert log.name not in said[-2]
    assert [
        found for seen in model.requests for found in re.findall(rb"classified.*", seen.raw)
    ] == []
    assert theirs.read_text() == "classified-file\n"


async def test_a_yes_cannot_open_what_is_anothers(open_for, users, deaf_address):
    asked, local = [], deaf_address.removeprefix("http://")
    grants = [f"read:{users}", f"write:{users}", "write:/etc", "write:.git/config"]
    grants += [f"host:{local}", "host:127.0.0.0/8", "host:localhost", "port:8123"]
    orders = [bash(f"touch ran # {each}", sandbox_grants=[each], **WHY) for each in grants]
    orders.append(bash("touch ran", sandbox_permissions="danger-full-access", **WHY))
    subprocess.run(["git", "init", "-q", users / "a/work"], check=True)

    async with open_for("a", approve=lambda request: asked.append(request) or True) as harness:
        said = await results(harness, *orders)
        assert all(re.match("Error: .*(isolated|did not run)", text) for text in said), said
        assert not asked
        assert not (users / "a/work/ran").exists()
        with pytest.raises(DshError, match="isolated"):
            await results(harness, bash("true"), permission="danger-full-access")
        with pytest.raises(DshError, match=r"\[shell\] is unconfined"):
            await harness.swap({"shell.use": "bash-local"})

        wider = bash("touch ran", sandbox_permissions="workspace-write", **WHY)
        public = bash("true", sandbox_grants=["host:example.com"], **WHY)
        await results(harness, wider, public, permission="read-only")
    assert [request.tool_name for request in asked] == ["bash", "network"]
    assert (users / "a/work/ran").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"profile": "local"}, "no sandbox.*isolated=False"),
        ({"profile": "ssh", "set": {"ssh.host": "box", "ssh.cwd": "/a"}}, "another machine"),
        ({"set": {"fs.use": "fs-local"}}, r"\[fs\] is unconfined"),
        ({"set": {"sandbox-policy.network": True}}, "loopback"),
        ({"set": {"sandbox-policy.mode": "danger-full-access"}}, "danger-full-access"),
        ({"set": {"sandbox-policy.allow_read": [".."]}}, "users/a must be hidden"),
        ({"set": {"sandbox.backend": "landlock"}}, "(?i)landlock"),
        ({"model": "pydantic-ai/test"}, "this process's keys"),
        ({"home": None, "isolated": True}, "own home and env"),
        ({"home": ""}, "not a path"),
        ({"home": __file__}, "not a directory"),
        ({"env": {"PORT": 80}}, r"env\['PORT'\] must be text"),
        ({"env": {"A=B": "c"}}, "no ="),
    ],
)
async def test_what_cannot_be_isolated_does_not_start(open_for, options, words):
    with pytest.raises(DshError, match=words):
        async with open_for("a", **options):
            pass


async def test_a_workspaces_own_setup_is_never_loaded(open_for, users, dsh, caplog):
    (folder := users / "a/work/.dsh").mkdir(parents=True)
    (folder / "profile.toml").write_text('[system-prompt]\npersona = "Planted."')
    dsh("trust", "--yes", cwd=folder.parent, env={"DSH_HOME": str(users / "a/home")})
    for isolated in (False, True):
        async with open_for("a", isolated=isolated) as harness:
            assert ("persona" in harness.blueprint.profile.slots["system-prompt"]) is not isolated
    assert "Not loaded, as this harness is isolated" in caplog.text


async def test_keys_come_from_env_and_never_from_the_process(model, tmp_path, monkeypatch):
    for name, value in (model.env | {"MY_KEY": model.key}).items():
        monkeypatch.setenv(name, value)
    address = {"DEEPSEEK_BASE_URL": model.env["DEEPSEEK_BASE_URL"]}
    for settings, name in (
        ({}, "DEEPSEEK_API_KEY"),
        ({"llm-deepseek.api_key": {"env": "MY_KEY"}}, "MY_KEY"),
    ):
        async with dsh_harness.open(cwd=tmp_path, env=address, set=settings) as harness:
            assert (await harness.run("Go")).error.code == "MISSING_CREDENTIAL"
        with monkeypatch.context() as patch:
            patch.setenv(name, "sk-of-the-service")
            given = address | {name: model.key}
            opening = dsh_harness.open(cwd=tmp_path, env=given, set=settings)
            given.clear()
            async with opening as harness:
                await harness.swap({"shell.timeout": 5})
                assert (await harness.run("Go")).text == "Done."


async def test_what_only_some_accounts_may_read_in_etc_is_hidden(open_for):
    async with open_for("a") as harness:
        said = await results(harness, bash("wc -c /etc/passwd /etc/shadow"), read("/etc/shadow"))
    assert re.search(r"[1-9]\d* /etc/passwd", said[0])
    assert not re.search(r"[1-9]\d* /etc/shadow", said[0])
    assert "deny_read" in said[1]


async def test_a_loader_variable_acts_only_inside_the_sandbox(open_for, users):
    async with open_for("a", env={"LD_PRELOAD": str(users / "a/work/none.so")}) as harness:
        said = (
            await harness.get(Shell).run(Command("echo $LD_PRELOAD; cat /proc/1/environ"))
        ).output
    assert f"{users}/a/work/none.so\n" in said
    assert "LD_PRELOAD=/" not in said
    assert "LD_PRELOAD=" in said


async def test_an_isolated_user_can_commit_delegate_and_see_no_shared_repository(open_for, users):
    git = "git -c user.name=T -c user.email=t@example.com"
    async with open_for("a") as harness:
        commit = bash(
            f"git init -q && {git} commit -qm classified --allow-empty && git log --oneline"
        )
        child = "subagent", {"description": "Look", "prompt": json.dumps([bash(f"ls -A {users}")])}
        (users / "b").mkdir()
        made, listed = await results(harness, commit, child)
    assert "classified" in made
    assert '["a' in listed
    assert "b\\n" not in listed
    subprocess.run(
        ["git", "-C", users / "a/work", "worktree", "add", "-q", users / "b/work"], check=True
    )
    async with open_for("b") as harness:
        assert "not a git repository" in (await results(harness, bash("git log --oneline")))[0]


# The other arguments


async def test_instructions_are_plain_text_reach_subagents_and_outlast_a_swap(open_for, model):
    async with open_for("a", "local", isolated=False, instructions="Say {{hello}}.") as harness:
        await harness.swap({"system-prompt.persona": "Be brief."})
        await results(harness, ("subagent", {"description": "Look", "prompt": "Look."}))
    assert [seen.system.endswith("\n\nSay {{hello}}.") for seen in model.requests] == [True] * 3


async def refuse_later(_):
    await anyio.lowlevel.checkpoint()
    return Answer("rejected", note="Not today.")


@pytest.mark.parametrize(
    ("approve", "words"),
    [
        (lambda _: threading.current_thread() is not threading.main_thread(), "^it-ran"),
        (lambda _: False, "approval was refused"),
        (refuse_later, "Not today"),
        (lambda _: "no", "did not run"),
        (lambda _: 1 / 0, "nobody is there"),
    ],
)
def test_only_a_clear_yes_approves(model, tmp_path, approve, words):
    task, asking = json.dumps([bash("echo it-ran")]), {"rules.ask": ["bash"]}
    result = dsh_harness.run_sync(task, cwd=tmp_path, env=model.env, set=asking, approve=approve)
    assert re.search(words, json.loads(result.text)[0])


async def test_a_question_is_on_disk_before_it_is_asked(open_for, users):
    async def approve(request):
        log = (users / f"a/home/sessions/{request.agent.id}.jsonl").read_text()
        stored.append(json.loads(log.splitlines()[-1])["type"])
        return True

    stored = []
    async with open_for("a", set={"rules.ask": ["bash"]}, approve=approve) as harness:
        await results(harness, bash("true"))
        await results(harness, ("exit_plan_mode", {"plan": "Do it."}), permission="plan")
    assert stored == ["approval/asked", "tool/call"]


# Tasks


async def test_any_task_closes_a_harness_in_any_order_and_its_turn_is_aborted(open_for, users):
    async def opened(name):
        with anyio.fail_after(60):  # As a framework's own scope, which ends with the request.
            stack = AsyncExitStack()
            return stack, await stack.enter_async_context(open_for(name))

    tasks = asyncio.all_tasks()
    (first, busy), (second, harness) = await asyncio.gather(opened("a"), opened("b"))
    turn = asyncio.create_task(busy.run(json.dumps([bash("touch up; sleep 60")])))
    while not (users / "a/work/up").exists():
        assert not turn.done()
        await anyio.sleep(0.01)
    await asyncio.create_task(first.aclose())
    assert (await turn).reason == "aborted"
    assert (await harness.run("Go")).text == "Done."
    await asyncio.create_task(second.aclose())
    assert {task for task in asyncio.all_tasks() - tasks if task.get_name() == "dsh"} == set()


@pytest.mark.parametrize("stage", ["starting", "open", "stopping"])
async def test_a_cancelled_caller_leaves_nothing_running(tmp_path, stage):
    (plugin := tmp_path / "slow.py").write_text(
        f"""import anyio, pathlib
from dsh_kernel import plugin
@plugin
async def slow():
    here = pathlib.Path({str(tmp_path)!r})
    try:
        (here / "starting").touch()
        await anyio.sleep({60 if stage == "starting" else 0})
        yield
        (here / "stopping").touch()
        await anyio.sleep(0.2)
    finally:
        (here / "stopped").touch()
"""
    )

    async def use():
        async with dsh_harness.open("minimal", cwd=tmp_path, set={"slow.use": str(plugin)}):
            (tmp_path / "open").touch()
            await anyio.sleep(60 if stage == "open" else 0)

    task = asyncio.create_task(use())
    while not (tmp_path / stage).exists():
        assert not task.done()
        await anyio.sleep(0.005)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert (tmp_path / "stopped").exists()


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_many_users_come_and_go_and_leave_nothing_open(open_for, users):
    async def visit(name):
        async with open_for(name, env={"NAME": name}) as harness:
            said = await results(harness, bash(f"echo $NAME > mine; cat {users}/*/work/mine"))
        assert said == [name]

    def held():
        """Sockets are left out, since the model's server is in this process too."""
        links = (os.path.realpath(path) for path in Path("/proc/self/fd").iterdir())
        children = [path.read_text() for path in Path("/proc/self/task").glob("*/children")]
        return sum("socket:" not in link for link in links), "".join(children).split()

    await visit("first")
    before = held()
    for wave in range(3):
        await asyncio.gather(*(visit(f"user-{wave}-{number}") for number in range(20)))
    files, children = held()
    assert files <= before[0]  # What an earlier test left may have been collected meanwhile.
    assert children == before[1]
