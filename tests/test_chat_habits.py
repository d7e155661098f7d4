"""What people type because Claude Code and Codex taught them to, through a real terminal."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from PIL import Image

from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux", "darwin")

SHIFT_TAB, CTRL_G = "\x1b[Z", "\x07"
GIT = "git -c user.name=t -c user.email=t@example.com"
WAITING = """\
import os, anyio
from dsh_kernel import plugin
@plugin
async def slow():
    while not os.path.exists("{}/go"):
        await anyio.sleep(0.02)
"""


def sh(dsh, script):
    subprocess.run(["sh", "-ec", script], cwd=dsh.workspace, check=True)


def editor(tmp_path, script):
    (path := tmp_path / "my editor").write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"VISUAL": "", "EDITOR": f"{shlex.quote(str(path))} --wait"}


@pytest.mark.parametrize("start", [["fix it"], ["chat", "fix it"], ["--plan", "fix it"]])
def test_a_task_on_the_command_line_is_the_first_message(chat, start):
    with ModelServer(["Fixed."]) as server:
        terminal = chat(*start, server=server)
        terminal.expect("Fixed.")
        terminal.send("/exit")
        assert terminal.ended() == 0
    assert server.requests[0].prompts[0] == "fix it"


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("sesions", 'Did you mean "sessions"?'),
        ("sesions list", 'Did you mean "sessions"?'),
        ("--plan docter", 'Did you mean "doctor"?'),
        ("--plan doctor", "The command comes first"),
        ("docter -p", 'Did you mean "doctor"?'),
    ],
)
def test_a_mistyped_command_is_never_a_request(chat, typed, said):
    with ModelServer([]) as server:
        assert chat(*typed.split(), server=server, until=said).ended() == 2
    assert not server.requests


@pytest.mark.parametrize(
    "arguments",
    [["-p", "review it"], ["review it", "--print"], ["run", "-", "--max-steps", "3", "review it"]],
)
def test_piped_input_joins_the_task(dsh, arguments):
    with ModelServer(["Fine."]) as server:
        assert dsh(*arguments, feed="+a line\n", server=server).stdout == "Fine.\n"
    assert server.requests[0].prompts[0] == "review it\n\n<stdin>\n+a line\n\n</stdin>"


def test_piped_input_that_is_not_read_is_pointed_out(dsh):
    with ModelServer(["Fine."] * 3) as server:
        assert "dsh -p" in dsh("run", "review it", feed="+a line", server=server).stderr
        assert "dsh -p" not in dsh("run", "review it", server=server).stderr
        dsh("-p", "review it", server=server)
    assert [seen.prompts[0] for seen in server.requests] == ["review it"] * 3


@pytest.mark.parametrize("keys", ["\x1b[27;2;13~", "\x1b[13;2u"])
def test_shift_enter_starts_a_new_line(chat, keys):
    with ModelServer(["Got it."]) as server:
        terminal = chat(server=server)
        terminal.send(f"one{keys}two")
        terminal.expect("Got it.")
    assert server.requests[0].prompts[0] == "one\ntwo"


def test_what_is_typed_before_the_agent_is_there_reaches_it(chat, tmp_path):
    (slow := tmp_path / "slow.py").write_text(f"{WAITING.format(tmp_path)}    yield\n")
    with ModelServer(["Here."]) as server:
        terminal = chat("--set", f"slow.use={slow}", server=server, until="starting")
        terminal.send(f"{SHIFT_TAB}are you there")
        terminal.press(SHIFT_TAB)
        terminal.expect("↳ are you there", "starting · plan")
        (tmp_path / "go").touch()
        terminal.expect("Here.")
    assert server.requests[0].prompts[0] == "are you there"
    assert "Plan mode is on" in server.requests[0].text


def test_a_start_that_fails_gives_the_text_back(chat, tmp_path):
    (slow := tmp_path / "slow.py").write_text(f"{WAITING.format(tmp_path)}    1 / 0\n    yield\n")
    terminal = chat("--set", f"slow.use={slow}", until="starting")
    terminal.press("the first\ra draft")
    terminal.expect("↳ the first", "a draft")
    (tmp_path / "go").touch()
    terminal.expect("Not sent: the first", "Not sent: a draft")


def test_a_shell_command_runs_in_the_sandbox_and_the_agent_hears_of_it(dsh, chat):
    with ModelServer(["Seen."]) as server:
        terminal = chat(server=server)
        terminal.send("!echo $((6*7)); touch ../outside /usr/x; exit 3")
        terminal.expect("42", "[exit code: 3]")
        assert not server.requests
        terminal.send("why?")
        terminal.expect("Seen.")
    assert "exit 3\n42\n" in server.requests[0].text
    assert not (dsh.workspace.parent / "outside").exists()


def test_typed_text_is_never_lost_to_a_command(chat):
    with ModelServer(["One.", "Two.", "Three."]) as server:
        terminal = chat("the first", server=server)
        terminal.expect("One.")
        terminal.idle()
        terminal.send("/new route should return 404")
        terminal.expect("Two.")
        terminal.idle()
        terminal.send("/diff looks wrong to me")
        terminal.expect("takes nothing after it")
        terminal.send("\x01 ")
        terminal.expect("Three.")
    assert "the first" not in server.requests[1].text
    assert server.requests[1].prompts[0] == "route should return 404"
    assert server.requests[2].prompts[-1] == " /diff looks wrong to me"


def test_the_users_editor_writes_the_message_and_gets_no_key(chat, tmp_path):
    env = editor(tmp_path, 'test -t 0; printf "\\r\\nmore[$DEEPSEEK_API_KEY]\\n" >> "$2"')
    with ModelServer(["Read."]) as server:
        terminal = chat(server=server, env=env)
        terminal.press(f"draft{CTRL_G}")
        terminal.expect("more[]")
        terminal.send("")
        terminal.expect("Read.")
    assert server.requests[0].prompts[0] == "draft\nmore[]"


def test_mentions_attach_small_files_and_images_within_the_rules(dsh, chat):
    sh(
        dsh,
        "echo SMALL > 'a b.txt'; echo TOKEN | tee .env no ask; seq 20000 > big; echo NOTE > n.md",
    )
    Image.new("RGB", (8, 8)).save(dsh.workspace / "shot.png")
    script = [call("write", file_path="n.md", content="new"), "Seen."]
    with ModelServer(script) as server:
        options = "--model", "anthropic/claude-sonnet-5-5", "--set", 'rules.deny=["read(no)"]'
        terminal = chat(*options, "--set", 'rules.ask=["read(ask)"]', server=server)
        terminal.send('@"a b.txt" @.env @no @ask @big @shot.png me@example.com @gone and (@n.md).')
        terminal.expect("Allow this?")
        terminal.send("n")
        refused = (f"@{name} is not attached" for name in (".env", "no", "ask", "big"))
        terminal.expect("Seen.", "@n.md is attached", *refused)
    first = server.requests[0]
    found = [word in first.text for word in ("SMALL", "NOTE", "TOKEN", "19999")]
    assert (found, b'"image"' in first.raw) == ([True, True, False, False], True)
    assert (dsh.workspace / "n.md").read_text() == "new"


def test_a_side_question_stays_out_of_the_history_even_during_a_turn(dsh, chat):
    gated = call("bash", command="echo ready-$((6*7)); until [ -e gate ]; do sleep 0.05; done")
    with ModelServer([gated, "Aside: blue.", "Finished."]) as server:
        terminal = chat("do the work", server=server)
        terminal.expect("ready-42")
        terminal.send("/btw what colour?")
        terminal.expect("Aside: blue.")
        terminal.send("/clear fix it")
        terminal.until(lambda: terminal.text.count("/clear fix it") == 2)
        (dsh.workspace / "gate").touch()
        terminal.expect("Finished.")
    _, aside, last = server.requests
    assert ("do the work" in aside.text, "what colour?" in aside.text) == (True, True)
    assert "colour" not in last.text + dsh.log().read_text()


@pytest.mark.slow
def test_reports_export_rename_and_the_picker(dsh, chat):
    (dsh.workspace / "AGENTS.md").write_text("Be brief. " * 300)
    with ModelServer([call("bash", command="seq 900"), "Counted.", "Again."]) as server:
        terminal = chat("count it", server=server)
        terminal.expect("Counted.")
        for line in (
            "/context",
            "/status",
            "/mcp",
            "/export 'out.md'",
            "/rename The  count",
            "/quit",
        ):
            terminal.send(line)
        assert terminal.ended() == 0
        for text in ("results of bash", "instruction files", "workspace-write", "dsh mcp add"):
            assert text in terminal.text
        assert "Counted." in (dsh.workspace / "out.md").read_text()
        terminal = chat("resume", server=server, until="The count")
        terminal.send("")
        terminal.expect("Counted.")
        terminal.send("/exit")
        terminal.ended()
        chat("resume", "--last", "go on", server=server, until="Again.")
    assert "count it" in server.requests[-1].text
    (listed,) = json.loads(dsh("sessions", "list", "--json").stdout)
    dsh("sessions", "rename", listed["id"][-8:], "Another", "name")
    assert "Another name" in dsh("sessions", "list").stdout


def test_init_and_review_are_tasks_and_a_projects_own_review_wins(dsh, chat):
    with ModelServer(["Written.", "Reviewed.", "Ours."]) as server:
        terminal = chat("/init", server=server, until="Written.")
        terminal.idle()
        terminal.send("/review the parser")
        terminal.expect("Reviewed.")
        terminal.idle()
        sh(dsh, "mkdir -p .agents/skills/review")
        skill = "---\nname: review\ndescription: Ours.\n---\nHOUSE RULES"
        (dsh.workspace / ".agents/skills/review/SKILL.md").write_text(skill)
        terminal.send("/review it")
        terminal.expect("Ours.", "/review is /")
        terminal.send("/git:review")
        terminal.expect("There is no command /git:review")
    asked = [seen.text for seen in server.requests]
    assert ["AGENTS.md" in asked[0], "the parser" in asked[1], "HOUSE RULES" in asked[2]] == [
        True
    ] * 3


def test_diff_shows_a_moved_and_edited_file_as_a_rename(dsh, chat):
    sh(dsh, f"git init -q; seq 40 > old; git add .; {GIT} commit -qm a; mv old new; echo x >> new")
    sh(dsh, "echo s > staged; git add staged; echo u > loose; cp .git/index ../index")
    terminal = chat("--permission", "read-only", env={"DEEPSEEK_API_KEY": "k"})
    terminal.send("/diff")
    terminal.expect("rename to new", "+x", "+++ b/staged", "Not tracked by git:\n  loose\n\n")
    assert "-17" not in terminal.text.split()
    sh(dsh, "cmp .git/index ../index")


@pytest.mark.parametrize(
    ("setting", "calls"), [("long_turn=3600", 1), ("long_turn=0", 2), ("notify=off", 0)]
)
def test_the_terminal_calls_for_an_answer_and_after_a_long_turn(chat, setting, calls):
    with ModelServer([call("ask_user", question="Which?"), "Thanks."]) as server:
        terminal = chat("ask me", "--set", f"chat.{setting}", server=server)
        terminal.expect("Your answer")
        terminal.send("this")
        terminal.expect("Thanks.")
        terminal.idle()
        terminal.send("/quit")
        terminal.ended()
    assert (terminal.raw.count(b"\x1b]9;dsh: "), terminal.raw.count(b"\a")) == (calls, calls)


def test_a_plan_is_rejected_edited_and_accepted(dsh, chat, tmp_path):
    script = [
        call("exit_plan_mode", plan="Plan A"),
        call("bash", command="touch early"),
        call("exit_plan_mode", plan="Plan B"),
        call("bash", command="touch late"),
        "Built.",
    ]
    with ModelServer(script) as server:
        terminal = chat(server=server, env=editor(tmp_path, 'echo "Plan C" > "$2"'))
        terminal.press(SHIFT_TAB)
        terminal.expect(" · plan")
        terminal.send("build it")
        for shown, answer in [("Plan A", "smaller, please"), ("Plan B", "edit"), ("Plan C", "y")]:
            terminal.expect(f"{shown}\n\nShall", "Your answer")
            terminal.send(answer)
        terminal.expect("Built.", " · workspace-write")
    rejected, _, accepted, _ = server.requests[-1].results
    assert (rejected.endswith("smaller, please"), accepted.endswith("Plan C")) == (True, True)
    assert [path.name for path in dsh.workspace.iterdir()] == ["late"]


def test_under_tmux_the_keys_and_the_bell_get_through(dsh, tmp_path):
    assert shutil.which("tmux"), "this test needs tmux"
    with ModelServer([call("exit_plan_mode", plan="The plan"), "Built."]) as server:
        env = {**os.environ, **server.env, "TERM": "xterm", "TMUX_TMPDIR": "/tmp"}

        def tmux(*words):
            argv = ["tmux", "-u", "-f", "/dev/null", "-L", f"dsh-{os.getpid()}", *words]
            return subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout

        def see(text):
            dsh.wait_until(lambda: text in tmux("capture-pane", "-p"))

        tmux("new-session", "-d", "-x", "100", "-y", "30", "-c", dsh.workspace, dsh.program)
        try:
            see(" · workspace-write")
            tmux("send-keys", "BTab", "one", "C-j", "two", "Enter")
            see("Your answer")
            assert tmux("display-message", "-p", "#{window_bell_flag}") == "1\n"
            tmux("send-keys", "Down", "Enter")
            see("Built.")
        finally:
            tmux("kill-server")
    assert server.requests[0].prompts[0] == "one\ntwo"
    assert "accepted" in server.requests[1].last_result


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", 'eval "$(dsh completion bash)"'),
        ("zsh -f", 'autoload -U compinit; compinit -uD; eval "$(dsh completion zsh)"'),
        ("fish --no-config", "dsh completion fish | source"),
    ],
)
def test_shells_complete_commands_options_and_values(
    dsh, chat, monkeypatch, tmp_path, shell, setup
):
    program, *flags = shell.split()
    assert shutil.which(program), f"this test needs {program}"
    env = {"PATH": f"{os.path.dirname(dsh.program)}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    monkeypatch.setattr(dsh, "program", shutil.which(program))
    terminal = chat(*flags, env=env, until="")
    terminal.send(f"{setup}; echo re''ady")
    terminal.expect("ready")
    line = ""
    for typed, whole in [
        ("dsh sess", "dsh sessions"),
        ("ren", "rename"),
        ("--prof", "--profile"),
        ("mini", "minimal"),
    ]:
        terminal.press(f"{typed}\t")
        terminal.expect(line := f"{line} {whole}".strip())
