import json
import os
import pty
import re
import signal
import stat

import pytest

from dsh_testing.model_server import ModelServer, call, raw_call, say

TINY_LOOP = """
import anyio
from dsh_agent import AgentFactory, AgentRegistry, Driver
from dsh_kernel import plugin
from dsh_llm import Llm, Message, Request, Source
from dsh_session import AssistantMessage, TurnEnded, TurnReason, TurnStarted, UserMessage


class OneAnswer(Driver):
    status = "idle"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.asked, self.done = anyio.Event(), anyio.Event()

    def followup(self, message):
        self.session.append(TurnStarted(turn=1))
        self.session.append(UserMessage(message=message))
        self.asked.set()

    steer = inject = followup

    def cancel(self, cause="user", *, keep_inbox=False):
        self.done.set()

    async def when_idle(self):
        await self.done.wait()

    async def drive(self):
        await self.asked.wait()
        request = Request(self.options.model, self.session.derive_messages(), "Tiny.")
        reply = await self.scope.get(Llm).stream(request)
        message = Message(role="assistant", content=reply.content, source=Source(kind="model"))
        self.session.append(AssistantMessage(turn=1, step=1, message=message))
        self.session.append(TurnEnded(turn=1, reason=TurnReason(kind="completed")))
        self.done.set()


class Factory(AgentFactory):
    def create_agent(self, scope, session, options):
        return OneAnswer(scope, session, options)


@plugin
async def tiny_loop(agents: AgentRegistry):
    async with agents.set_factory(Factory()):
        yield
"""


def bash(command, **more):
    return call("bash", command=command, description="A step", **more)


def test_the_answer_goes_to_stdout_and_progress_to_stderr(dsh):
    with ModelServer(
        [bash("echo $((6 * 7))"), lambda seen: say(f"It is {seen.last_result.strip()}.")]
    ) as server:
        done = dsh("run", "Multiply", server=server)
    assert done.stdout == "It is 42.\n"
    assert "> bash echo $((6 * 7))" in done.stderr
    assert re.search(r"done: 2 steps, [\d,]+ tokens.*, [\d.]+ s, session \S+\n$", done.stderr)
    assert stat.S_IMODE(dsh.log().stat().st_mode) == 0o600


def test_json_prints_the_events_of_the_log(dsh):
    with ModelServer([bash("true"), "ok"]) as server:
        done = dsh("run", "-", "--json", feed="\ufeffFrom stdin", server=server)
    assert [json.loads(line) for line in done.stdout.splitlines()] == dsh.events()
    assert server.requests[0].prompts[0] == "From stdin"


def test_the_first_request_is_small_and_later_ones_extend_it(dsh):
    with ModelServer([bash("true"), bash("false"), "ok"]) as server:
        dsh("run", "go", server=server, env={"HOME": str(dsh.home)})  # Without one's own skills.
    first, *later = server.requests
    assert len(first.raw) < 10_000
    for request in later:
        assert (request.system, request.body["tools"]) == (first.system, first.body["tools"])
        assert request.messages[: len(first.messages)] == first.messages


def test_the_key_reaches_neither_children_nor_the_log(dsh):
    with ModelServer([bash("env"), "ok"]) as server:
        done = dsh(
            "run",
            "go",
            "--profile",
            "local",
            "--set",
            'llm-openai.api_key={env="MY_AUTH"}',
            server=server,
            env={"MY_AUTH": "hunter2"},
        )
    shown = dsh.log().read_text() + done.stderr
    assert "PATH=" in shown
    assert server.env["DEEPSEEK_API_KEY"] not in shown
    assert "hunter2" not in shown
    assert "unconfined" in done.stderr


def test_bad_calls_are_explained_to_the_model(dsh):
    with ModelServer([call("teleport"), raw_call("read", '{"file_pa'), "sorry"]) as server:
        dsh("run", "go", server=server)
    unknown, malformed = server.requests[-1].results
    assert 'no tool "teleport"' in unknown
    assert "not valid JSON" in malformed


@pytest.mark.parametrize("flag", ["--max-steps", "--max-tokens-total"])
def test_a_limit_exits_with_3(dsh, flag):
    with ModelServer(lambda seen: bash("true")) as server:
        done = dsh("run", "go", flag, "2", server=server, expect=3)
    assert f"stopped ({flag[2:]})" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "hint"),
    [
        (["run", "go"], 1, "DEEPSEEK_API_KEY"),
        (["run"], 2, "Say what to do"),
        (["rnu", "go"], 2, 'Did you mean "run"?'),
        (["run", "go", "--profile", "defualt"], 2, 'Did you mean "default"?'),
        (["run", "go", "--model", "gpt"], 2, "PROVIDER/MODEL"),
        (["run", "go", "--model", "opnai/gpt"], 2, "openai"),
        (["run", "go", "--cwd", "nowhere"], 2, "not a directory"),
        (["run", "go", "--set", "shell"], 2, "SLOT.KEY=VALUE"),
        (["run", "go", "--max-steps", "0"], 2, "above 0"),
        (["run", "go", "--continue"], 2, "No session has run"),
        (["run", "go", "--resume", "../absent"], 2, "dsh sessions list"),
        (["run", "go", "--output-schema", "absent.json"], 2, "absent.json"),
        (["run", "go", "--profile", "local", "--permission", "read-only"], 2, "cannot confine"),
        (["run", "go", "--set", "shell.use=bash-local", "--permission", "read-only"], 2, "confine"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_message_and_the_right_code(dsh, arguments, code, hint):
    done = dsh(*arguments, expect=code)
    assert done.stdout == ""
    assert len([line for line in done.stderr.splitlines() if hint in line]) == 1


def test_an_unwritable_home_is_explained(dsh):
    (dsh.workspace / "file").touch()
    done = dsh("run", "go", env={"DSH_HOME": str(dsh.workspace / "file/home")}, expect=1)
    assert "DSH_HOME" in done.stderr


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_during_the_stream_leaves_a_log_that_resumes(dsh, number, code):
    with ModelServer([say("A long answer, cut short").stalled(), "Carried on."]) as server:
        process = dsh.start("run", "go", server=server)
        dsh.wait_until(lambda: server.requests)
        process.send_signal(number)
        assert process.wait(30) == code
        assert dsh.events("turn/end")[0]["reason"] == {"kind": "aborted", "reason": "user"}
        assert dsh("run", "again", "--continue", server=server).stdout == "Carried on.\n"
    assert server.requests[1].prompts[0] == "go"


def test_another_loop_is_one_profile_line(dsh):
    (dsh.workspace / "tiny.py").write_text(TINY_LOOP)
    with ModelServer(["Small but whole."]) as server:
        done = dsh("run", "go", "--set", "agent-loop.use=./tiny.py", server=server)
    assert done.stdout == "Small but whole.\n"
    assert (server.requests[0].system, server.requests[0].tools) == ("Tiny.", ())


def test_output_schema_retries_a_mismatch_and_gives_up_in_the_end(dsh):
    schema = dsh.workspace / "schema.json"
    schema.write_text('{"type": "array", "items": {"type": "integer"}}', encoding="utf-16")
    wrong = call("structured_output", value=["one"])
    with ModelServer(["I forgot", wrong, call("structured_output", value=[1])]) as server:
        assert json.loads(dsh("run", "go", "--output-schema", schema, server=server).stdout) == [1]
    with ModelServer(lambda seen: wrong) as server:
        done = dsh("run", "go", "--output-schema", schema, server=server, expect=1)
    assert (done.stdout, len(server.requests)) == ("", 3)
    assert "is not of type 'integer'" in done.stderr
    assert "failed: 3 steps" in done.stderr


def test_the_demo_needs_no_key_and_says_that_it_is_scripted(dsh):
    done = dsh("demo")
    assert "is a script" in done.stderr
    assert "FAILED (failures=1)" in done.stderr
    assert "The tests pass" in done.stderr


class Terminal:
    def __init__(self, dsh, *arguments, **options):
        self.fd, theirs = pty.openpty()
        options["env"] = {"TERM": "xterm", **options.get("env", {})}
        self.process = dsh.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs, **options)
        os.close(theirs)
        self.screen = b""

    def read_until(self, text):
        while text.encode() not in self.screen:
            self.screen += os.read(self.fd, 4096)

    def finish(self):
        self.read_until(" s, session ")
        code = self.process.wait(30)
        os.close(self.fd)
        return code


@pytest.mark.parametrize(
    ("typed", "runs"), [("y", True), ("", False), ("use the other disk", False)]
)
def test_an_escalation_is_asked_at_the_terminal(dsh, typed, runs):
    target = dsh.workspace.parent / "outside"
    step = bash(
        f"touch {target}", sandbox_permissions="danger-full-access", justification="A marker"
    )
    with ModelServer([step, "ok"]) as server:
        terminal = Terminal(dsh, "run", "go", server=server)
        terminal.read_until("type why not:")
        assert f"| touch {target}".encode() in terminal.screen
        os.write(terminal.fd, f"{typed}\n".encode())
        assert terminal.finish() == 0
    assert target.exists() == runs
    assert runs or typed in server.requests[1].last_result


def test_an_escalated_edit_shows_its_diff_and_a_grant_can_be_kept(dsh):
    target = dsh.workspace.parent / "notes.txt"
    wider = {"sandbox_permissions": "danger-full-access", "justification": "Notes"}
    again = bash(f"echo more >> {target}", **wider)
    with ModelServer(
        [call("write", file_path=str(target), content="new\n", **wider), again, again, "ok"]
    ) as server:
        terminal = Terminal(dsh, "run", "go", server=server, env={"NO_COLOR": "1"})
        terminal.read_until("type why not:")
        assert b"| +new" in terminal.screen
        terminal.screen = b""
        os.write(terminal.fd, b"y\n")
        terminal.read_until("type why not:")
        os.write(terminal.fd, b"a\n")
        assert terminal.finish() == 0
    assert target.read_text() == "new\nmore\nmore\n"
    assert not re.search(rb"\x1b\[\d+m", terminal.screen)


def test_without_a_terminal_an_escalation_is_denied(dsh):
    target = dsh.workspace.parent / "outside"
    step = bash(
        f"touch {target}", sandbox_permissions="danger-full-access", justification="Why not"
    )
    with ModelServer([step, "ok"]) as server:
        dsh("run", "go", server=server, feed="y\n")
    assert not target.exists()
    assert "did not run" in server.requests[1].last_result


def test_a_models_control_sequences_stay_text_on_a_terminal(dsh):
    trick = "\x1b]0;owned\x07"
    with ModelServer([bash(f"echo '{trick}'").saying(trick), trick]) as server:
        terminal = Terminal(dsh, "run", "go", server=server)
        assert terminal.finish() == 0
    assert b"\x1b]" not in terminal.screen
    assert rb"\x1b]0;owned\x07" in terminal.screen


def test_progress_shows_a_plugins_tool_by_its_subject(dsh):
    with ModelServer([call("rewrite", name="tidy", target="a.txt"), "Done"]) as server:
        assert "> rewrite a.txt\n" in dsh("run", "Go", *dsh.other_tools, server=server).stderr
