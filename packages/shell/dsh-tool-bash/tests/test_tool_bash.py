import re
import tracemalloc
from pathlib import Path

import pytest

from dsh_approval import Answer, Approval
from dsh_bash_local import BashConfig, bash_local
from dsh_kernel import Mount, provider
from dsh_subprocess_local import subprocess_local
from dsh_tool_bash import tool_bash
from dsh_tools import Tools

TOOL = Mount("tool-bash", tool_bash)
WIDER = {"sandbox_permissions": "danger-full-access", "justification": "To install."}


@pytest.fixture
async def b(bench):
    shell = Mount("shell", bash_local, BashConfig(grace=0.1))
    async with bench(Mount("subprocess", subprocess_local), shell, TOOL) as b:
        yield b


@pytest.fixture
async def confined(bench, confined_shell):
    async with bench(*confined_shell, TOOL) as b:
        yield b


async def arguments_of(b):
    [spec] = await b.agent.scope.get(Tools).schemas()
    return list(spec.parameters["properties"])


@pytest.mark.parametrize(
    ("command", "text", "code"),
    [
        ("echo hi", "hi", 0),
        ("true", "(no output)", 0),
        ("echo out; echo err >&2; exit 3", "out\n[stderr]\nerr\n[exit code: 3]", 3),
        ("kill -KILL $$", "(no output)\n[killed by signal: SIGKILL]", None),
        ("echo '[exit code: 9]'", "[exit code: 9]", 0),
        (r"printf 'caf\xe9'", "caf\ufffd", 0),
        ("echo Could not resolve host; false", "Could not resolve host\n[exit code: 1]", 1),
    ],
)
async def test_text_for_the_model_and_facts_for_programs(b, command, text, code):
    result = await b.call("bash", command=command)
    assert (result.text, result.meta["exitCode"], result.error_code) == (text, code, None)


async def test_workdir_is_relative_to_the_session(b, tmp_path):
    (tmp_path / "sub").mkdir()
    assert (await b.call("bash", command="pwd", workdir="sub")).text == f"{tmp_path}/sub"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ({"workdir": "missing"}, "INVALID_CWD", "missing does not exist"),
        ({"workdir": "a\0b"}, "INVALID_CWD", "does not exist"),
        ({"command": "touch ran\0"}, "SPAWN_FAILED", "null"),
        ({"command": "touch ran #" + "x" * 3_000_000}, "SPAWN_FAILED", "Put long text in a file"),
        ({"timeout_ms": 0}, "INVALID_ARGS", "timeout_ms"),
        ({"env": {"A": "b"}}, "INVALID_ARGS", "env"),
        (WIDER, "INVALID_ARGS", "nothing is sandboxed"),
    ],
)
async def test_bad_arguments_run_nothing(b, tmp_path, arguments, code, words):
    result = await b.call("bash", **{"command": "touch ran", **arguments})
    assert result.error_code == code
    assert words in result.text
    assert not (tmp_path / "ran").exists()


async def test_an_absurd_timeout_is_capped(b):
    assert (await b.call("bash", command="echo hi", timeout_ms=10**400)).text == "hi"


async def test_git_does_not_wait_for_an_editor(b, tmp_path, monkeypatch):
    monkeypatch.setenv("EDITOR", "sleep 60;")
    settings = "-c user.name=a -c user.email=a@example.invalid -c core.editor='sleep 60;'"
    command = f"cat; git init -q; LC_ALL=C git {settings} commit --allow-empty"
    result = await b.call("bash", command=command, timeout_ms=30_000)
    assert "empty commit message" in result.text
    assert result.meta["exitCode"] == 1


async def test_a_flood_costs_neither_memory_nor_disk(b):
    flood = r"head -c 300000000 /dev/zero | tr '\0' x; echo END"
    await b.call("bash", command="true")
    tracemalloc.start()
    try:
        result = await b.call("bash", command=flood)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000
    assert "x\n[... 299,936,004 bytes omitted ...]\nx" in result.text
    assert result.text.endswith("xEND\n[output truncated; full output: (unavailable)]")
    assert (await b.call("bash", command="ls $TMPDIR")).text == "(no output)"


async def test_the_full_output_is_where_the_result_says(b):
    result = await b.call("bash", command="seq 100000")
    path = re.search(r"full output: (.*)\]$", result.text)[1]
    assert Path(path).read_text().split() == [str(n) for n in range(1, 100001)]
    assert result.meta["truncated"]


async def test_a_timeout_ends_children_that_trap_term(b):
    command = "echo started; (trap '' TERM; echo $BASHPID > pid; exec sleep 30) & wait"
    result = await b.call("bash", command=command, timeout_ms=1000)
    assert result.text == "started\n[timed out after 1000ms]\n[killed by signal: SIGTERM]"
    assert result.meta["timedOut"]
    state = await b.call("bash", command="test -s pid && ps -o stat= -p $(cat pid) | tr -d ' '")
    assert state.meta["exitCode"] == 0
    assert state.text.startswith(("(no output)", "Z"))


async def test_escalation_arguments_follow_the_shell(b, confined):
    plain = await arguments_of(b)
    assert plain == ["command", "description", "timeout_ms", "workdir"]
    assert set(await arguments_of(confined)) == {*plain, *WIDER, "sandbox_grants"}


async def test_a_denial_explains_the_retry(confined):
    result = await confined.call("bash", command="echo Read-only file system >&2; exit 1")
    assert "[sandbox: file access denied under workspace-write mode]" in result.text
    assert result.text.endswith("[exit code: 1]")
    assert result.meta["sandbox"]["denied"]


@pytest.mark.parametrize(
    ("command", "network", "told"),
    [
        ("echo 'curl: (6) Could not resolve host: a' >&2; exit 6", False, True),
        ("echo 'Temporary failure in name resolution'; exit 1", False, True),
        ("(echo 'Network is unreachable' >&2; exit 1) | cat", False, True),
        ("echo 'def getaddrinfo():'", False, False),
        ("exit 1", False, False),
        ("echo 'Could not resolve host: a' >&2; exit 6", True, False),
    ],
)
async def test_the_model_hears_that_the_network_is_off(
    confined, sandboxing, command, network, told
):
    sandboxing.network = network
    assert ("network is off" in (await confined.call("bash", command=command)).text) is told


async def test_escalating_with_nobody_to_ask_runs_nothing(confined, tmp_path):
    assert (await confined.call("bash", command="touch ran", **WIDER)).error_code
    assert not (tmp_path / "ran").exists()


async def test_a_grant_covers_one_call(bench, confined_shell):
    asked = []

    class Granting(Approval):
        policy = set_policy = None

        async def request(self, request):
            asked.append(request.preview)
            return Answer("allowed-once")

    @provider(Approval)
    async def approval():
        yield Granting()

    command = "echo ${CONFINED-none}"
    async with bench(*confined_shell, Mount("approval", approval), TOOL) as b:
        assert (await b.call("bash", command=command, workdir="/", **WIDER)).text == "none"
        assert (await b.call("bash", command=command)).text == "workspace-write"
    assert asked == [f"# in '/'\n{command}"]
