"""The chat, through a real pseudo-terminal whose screen is emulated."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call, http_error, say

pytestmark = pytest.mark.only_on("linux", "darwin")

ESC, ENTER, UP, DOWN = "\x1b", "\r", "\x1b[A", "\x1b[B"
CTRL_C, CTRL_D, CTRL_J, CTRL_O = "\x03", "\x04", "\n", "\x0f"
PATIENCE = 30
ESCALATED = {"sandbox_permissions": "danger-full-access", "justification": "It is outside."}
GATED = "echo ready-$((6*7)); until [ -e gate ]; do sleep 0.05; done"
ASKING = ("--set", f"asking.use={Path(__file__).with_name('asking_plugin.py')}")


def test_task_steer_approve_diff_interrupt_quit_and_resume(dsh, chat):
    (dsh.workspace / "a.txt").write_text("one\n")
    script = [
        call("bash", command=GATED),
        call("bash", command="touch ../outside", **ESCALATED),
        call("read", file_path="a.txt"),
        call("edit", file_path="a.txt", old_string="one", new_string="two"),
        say("Half of an ans").stalled(),
        "We are **back**.",
    ]
    with ModelServer(script) as server:
        terminal = chat(server=server)
        terminal.send("Change a.txt")
        terminal.expect("│ ready-42")
        terminal.send("and be brief")
        terminal.expect("↳ and be brief")
        (dsh.workspace / "gate").touch()
        terminal.expect("It is outside.", "│ touch ../outside", "Allow this?")
        assert "and be brief" in server.requests[1].prompts
        assert "ready-42" in server.requests[1].last_result
        assert not (dsh.workspace.parent / "outside").exists()
        terminal.send("y")
        terminal.expect("  -one\n  +two", "Half of an ans")
        assert (dsh.workspace.parent / "outside").exists()
        assert re.search(rb"\x1b\[32m\+two", terminal.raw)
        terminal.press(ESC)
        terminal.expect("Interrupted. The session is kept.")
        terminal.send("/quit")
        assert terminal.ended() == 0
        assert terminal.text.count("Half of an ans") == 1

        terminal = chat(
            "--resume", re.search(r"dsh --resume (\S+)", terminal.text)[1], server=server
        )
        terminal.expect("> Change a.txt", "> and be brief", "+two", "Interrupted.")
        terminal.send("Go on")
        terminal.expect("We are back.")
    assert {"Change a.txt", "and be brief", "Go on"} <= set(server.requests[-1].prompts)


def test_lost_history_is_announced_and_rewind_offers_git_first(dsh, chat):
    git = "git init -q; git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m 1"
    subprocess.run(git, shell=True, cwd=dsh.workspace, check=True)
    with ModelServer([call("bash", command="rm -rf .git"), "Tidied."]) as server:
        terminal = chat(server=server)
        terminal.send("Tidy")
        terminal.expect("destroyed or rewrote git history")
        terminal.idle()
        terminal.send("/rewind")
        for offer in ("before which turn?", "Only the conversation", "Yes, with git"):
            terminal.expect(offer)
            terminal.press(ENTER)
        terminal.expect("Turn 1 is undone")
    assert (dsh.workspace / ".git/HEAD").exists()


def test_each_answer_to_an_approval(dsh, chat):
    def touch(name):
        return call("bash", command=f"echo >> ../{name}", **ESCALATED)

    with ModelServer([touch("no"), touch("yes"), touch("yes"), touch("never")]) as server:
        terminal = chat("chat", server=server)
        terminal.send("go")
        terminal.expect("Allow this?")
        terminal.press(ENTER)  # Nothing is selected yet.
        terminal.send("use the workspace")
        terminal.expect("│ echo >> ../yes")
        assert "The user said: use the workspace" in server.requests[1].last_result
        terminal.press(DOWN + DOWN + ENTER)
        terminal.expect("│ echo >> ../never")
        terminal.press(ESC)
        terminal.expect("Interrupted.")
    written = {p.name: p.read_text() for p in dsh.workspace.parent.iterdir() if p.is_file()}
    assert written == {"yes": "\n\n"}


def test_a_kept_approval_holds_in_the_next_session(dsh, chat):
    append = call("bash", command="echo >> ../kept", **ESCALATED)
    with ModelServer([append, "First.", append, "Second."]) as server:
        terminal = chat(server=server)
        terminal.send("go")
        terminal.expect("[keep]")
        terminal.send("keep")
        terminal.expect("First.")
        terminal.idle()
        terminal.send("/new\ragain")
        terminal.expect("Second.")
    assert (dsh.workspace.parent / "kept").read_text() == "\n\n"


def test_an_approval_is_kept_as_a_prefix(dsh, chat):
    script = [call("bash", command=f"git status {option}", **ESCALATED) for option in ("-s", "-b")]
    with ModelServer([*script, "Both ran."]) as server:
        terminal = chat(server=server)
        terminal.send("go")
        terminal.expect("[prefix] Yes, every `git status ...`")
        terminal.send("prefix")
        terminal.expect("Both ran.")
    assert [each["outcome"] for each in dsh.events("approval/decided")] == ["allowed-once"] * 2


def test_a_session_approval_does_not_outlive_its_mode(dsh, chat):
    append = call("bash", command="echo >> ../kept", **ESCALATED)
    with ModelServer([append, "First.", append, "Second."]) as server:
        terminal = chat(server=server)
        terminal.send("go")
        terminal.expect("Allow this?")
        terminal.send("a")
        terminal.expect("First.")
        terminal.idle()
        terminal.send("/permission read-only\ragain")
        terminal.expect("is now read-only", "Allow this?")
        terminal.send("n")
        terminal.expect("Second.")
    assert (dsh.workspace.parent / "kept").read_text() == "\n"


def test_a_question_between_turns_leaves_the_draft_alone(dsh, chat):
    wish, answers = dsh.workspace / "ask", dsh.workspace / "answers"
    with ModelServer(["Heard."]) as server:
        terminal = chat(*ASKING, server=server)
        terminal.press("wh")
        terminal.expect("> wh\n")
        wish.write_text("3000")
        terminal.expect("A question waits")
        terminal.press("y")
        terminal.expect("> why\n")
        terminal.press("\x07")
        terminal.expect("Allow this?", "[keep]")
        assert "[everywhere]" not in terminal.text
        terminal.press("not")
        terminal.expect("> not\n")
        wish.unlink()
        terminal.expect("The question is withdrawn.", "> why\n  not\n")
        terminal.press(ENTER)
        terminal.expect("Heard.")
        terminal.idle()

        wish.write_text("example.com:443")
        terminal.expect("[a] Yes, this host for this session", "[everywhere]")
        terminal.send("a new message")
        terminal.expect("> a new message\n", "A question waits")
        terminal.press(CTRL_C)
        terminal.expect("Allow this?")
        terminal.send("everywhere")
        terminal.until(lambda: answers.exists() and answers.read_text() == "allowed-once\n")
        terminal.press(CTRL_D)
        assert terminal.ended() == 0
    assert "why\nnot" in server.requests[0].prompts
    assert [each["outcome"] for each in dsh.events("approval/decided")] == [
        "cancelled",
        "allowed-once",
    ]
    assert "in every project" in dsh("approvals").stdout
    with ModelServer(["Again."]) as server:
        assert dsh("run", "--continue", "More", server=server).stdout == "Again.\n"


def test_the_manuals_command_works(dsh, chat, tmp_path):
    manual = (Path(__file__).parents[1] / "docs/chat.md").read_text()
    (plugin := tmp_path / "mine.py").write_text(manual.split("```python")[1].split("```")[0])
    terminal = chat("--set", f"mine.use={plugin}")
    terminal.send("/id")
    terminal.until(lambda: re.search(r"> /id\n\d{8}-\d{6}", terminal.text))


def test_no_message_is_lost_to_an_approval_or_an_interrupt(dsh, chat):
    script = [call("bash", command=GATED), call("bash", command="true", **ESCALATED)]
    with ModelServer([*script, say("Stuck").stalled()]) as server:
        terminal = chat("--profile", "default", server=server)
        terminal.send("go")
        terminal.expect("ready-42")
        terminal.press("y")
        terminal.expect("> y\n")
        (dsh.workspace / "gate").touch()
        terminal.expect("Allow this?")
        terminal.send("n")
        terminal.expect("Stuck", "> y\n")
        terminal.send("ou there?")
        terminal.expect("↳ you there?")
        terminal.press(ESC)
        terminal.expect("Interrupted.", "> you there?\n\n  deepseek")
    assert dsh.events("approval/decided")[0]["outcome"] == "rejected"


def test_to_dos_questions_reasoning_and_hostile_text(dsh, chat):
    hostile = "a\x1b]0;title\x07\x1b[2Jb\u202e"
    todos = [{"content": f"Plan {hostile}", "status": "in_progress"}]
    script = [
        call("todo_write", todos=todos).thinking("Let me see. " * 20 + "The hidden end."),
        call("ask_user", question=f"Which {hostile}?", options=["Tabs", f"Spaces {hostile}"]),
        call("bash", command=r"printf '\033]0;title\007'"),
        f"# Title\n\nUse List<T> [bold]x[/bold] &#x202e; {hostile}\n\n```\n{hostile}\n```\nDone.",
    ]
    with ModelServer(script) as server:
        terminal = chat(server=server)
        terminal.send("go")
        terminal.expect("◐ Plan a", "▸ Thought: Let me see.", "Your answer")
        assert "The hidden end." not in terminal.text
        terminal.press(CTRL_O)
        terminal.expect("The hidden end.")
        terminal.press(DOWN + ENTER)
        terminal.expect("List<T> [bold]x[/bold]", r"a\x1b]0;title\x07", "Done.")
    assert server.requests[2].last_result == "Tabs"
    shown = terminal.raw.replace(b"\x1b]9;dsh: The agent has a question.\x1b\\\a", b"")
    assert not re.search("\x1b]|\x1b\\[2J|\x07|\u202e", shown.decode(errors="replace"))


def test_a_plugins_tools_are_shown_by_their_traits_also_on_resume(dsh, chat):
    script = [
        http_error(500, "Busy"),
        call("todo_write", todos=[{"content": "Fly", "status": "completed"}]),
        call("outline", steps=["Fly"]),
        call("launch", name="rocket", script="ignite all"),
        "Landed",
    ]
    shown = "Retry 1", "✓ Fly", "│ Outline noted", "● launch ignite all", "│ Lift-off", "Landed"
    with ModelServer(script) as server:
        terminal = chat(*dsh.other_tools, "--set", "llm-retry.first_delay=0", server=server)
        terminal.send("go")
        terminal.expect("Allow this?")
        terminal.send("y")
        terminal.expect(*shown)
        terminal.idle()
        terminal.press(CTRL_D)
        assert terminal.ended() == 0
        resumed = chat("--continue", server=server)
        resumed.expect(*shown)
    for each in (terminal, resumed):
        assert (each.text.count("Retry 1"), each.text.count("1 of 1 completed")) == (1, 0)


def test_editing_completion_history_and_commands(dsh, chat):
    (dsh.workspace / "deep/er").mkdir(parents=True)
    (dsh.workspace / "deep/er/needle.py").touch()
    subprocess.run(["git", "init", "-q"], cwd=dsh.workspace, check=True)
    with ModelServer(["First.", "Second."]) as server:
        terminal = chat(server=server)
        terminal.press(f"one{CTRL_J}two\\{ENTER}@de")
        terminal.expect(" deep/\n")
        terminal.press("\x7f\x7fneed")
        terminal.until(lambda: re.search(r"@need\n +deep/er/needle.py", terminal.text))
        terminal.send("\t")
        terminal.expect("First.")
        assert "one\ntwo\n@deep/er/needle.py" in server.requests[0].prompts
        terminal.idle()
        terminal.press("/perm")
        terminal.until(lambda: re.search(r"/perm\n +/permission \[MODE]", terminal.text))
        terminal.press(ENTER)
        terminal.expect("→ workspace-write")
        terminal.send("read")
        terminal.expect("local · read-only")
        terminal.send("/modle")
        terminal.expect("Did you mean /model?")
        terminal.send("/new\r/diff")
        terminal.expect("Not tracked by git:", "local · read-only")
        terminal.press(CTRL_D)
        assert terminal.ended() == 0
        assert len(list((dsh.home / "sessions").glob("*.jsonl"))) == 1
        assert (dsh.home / "chat-history.jsonl").stat().st_mode & 0o077 == 0

        terminal = chat(server=server)
        terminal.press(UP)
        terminal.expect("> /diff")
        terminal.press(CTRL_C)
        terminal.send("/resume")
        terminal.expect("→ one two @deep")
        terminal.press(ENTER)
        terminal.expect("First.", "local · workspace-write")
        terminal.press(CTRL_C + CTRL_C)
        assert terminal.ended() == 0


def test_skills_compaction_and_a_fork_that_keeps_its_mode(dsh, chat):
    (skill := dsh.home / "skills/greet/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: greet\ndescription: Say hello\n---\nAlways say ahoy.\n")
    with ModelServer(["Ahoy. " * 500 + "Over.", "They greeted."]) as server:
        terminal = chat("--permission", "danger-full-access", server=server)
        terminal.press("/gre")
        terminal.expect("Say hello")
        terminal.send("et them")
        terminal.expect("Over.")
        assert "Always say ahoy." in server.requests[0].text
        terminal.idle()
        for line in ("/skills", "/compact", "/permission read-only", "/fork", "/keys"):
            terminal.send(line)
        terminal.expect("  /greet ", "The history went from", "This is a copy.", "Ctrl-O")
        terminal.press(CTRL_D)
        assert terminal.ended() == 0
    assert dsh.events("sandbox/mode")[-1]["mode"] == "read-only"


def test_jobs_and_subagents_can_be_watched(dsh, chat):
    script = [
        call("bash", command="sleep 60", run_in_background=True),
        call("subagent", description="Look around", prompt="Look"),
        call("bash", command=GATED),
    ]
    with ModelServer(script) as server:
        terminal = chat(server=server)
        terminal.send(f"one{ESC}{ENTER}two")
        terminal.expect("> one\n  two", "  ● bash echo ready")
        terminal.send("/agents\r/jobs\r/jobs kill bash-1\r/new")
        terminal.expect("running  Look around", "running  sleep 60", "Job bash-1: killed")
        terminal.expect("/new cannot run during a turn")
        terminal.press("\x12kill")  # Ctrl-R
        terminal.expect("I-search")
        terminal.press(ENTER)
        terminal.expect("> /jobs kill bash-1\n\n  deepseek")
    assert "ask_user" in server.requests[0].tools
    assert "ask_user" not in server.requests[2].tools


def test_a_huge_paste_and_resizes_lose_nothing(dsh, chat):
    pasted = "0123456789 é\r" * 400_000
    with ModelServer([call("bash", command=GATED), "Got it."]) as server:
        terminal = chat("--profile", "minimal", server=server)
        terminal.press(f"Read \x1b[200~{pasted}\x1b[201~ please")
        terminal.expect("Read [paste 1: 5,200,000 characters] please")
        terminal.press(ENTER)
        terminal.expect("ready-42")
        terminal.press("a draft")
        for size in ((8, 3), (200, 50), (1, 1), (60, 20)):
            terminal.resize(*size)
            terminal.read(0.2)
        (dsh.workspace / "gate").touch()
        terminal.expect("Got it.", "> a draft")
    assert f"Read {pasted} please".replace("\r", "\n") in server.requests[0].prompts


@pytest.mark.parametrize("how", ["hang-up", "terminate"])
def test_a_terminal_that_goes_during_an_approval_allows_nothing(dsh, chat, how):
    with ModelServer([call("bash", command="touch ../outside", **ESCALATED)]) as server:
        terminal = chat(server=server)
        terminal.send("go")
        terminal.expect("Allow this?")
        if how == "hang-up":
            terminal.hang_up()
            terminal.process.wait(PATIENCE)
        else:
            terminal.process.terminate()
            assert terminal.ended() == 128 + signal.SIGTERM
            assert terminal.raw.rfind(b"\x1b[?2004l") > terminal.raw.rfind(b"\x1b[?2004h")
    assert dsh.events("approval/decided")[0]["outcome"] == "cancelled"
    assert dsh.events()[-1]["type"] == "turn/end"
    assert not (dsh.workspace.parent / "outside").exists()


def test_a_first_run_with_no_key_explains_and_offers_the_demo(chat):
    terminal = chat(env={"NO_COLOR": "1"})
    terminal.expect("no vendor has a key yet", "type /demo", "Choose a vendor")
    terminal.send("/demo")
    assert terminal.ended() == 0
    assert "The tests pass." in terminal.text
    assert not re.search(rb"\x1b\[[\d;]*3[1-6][;m]", terminal.raw)


def test_a_first_run_stores_a_key_unseen_and_goes_on(dsh, chat):
    with ModelServer(["Hello there"]) as server:
        terminal = chat(env={"MISTRAL_BASE_URL": server.env["MISTRAL_BASE_URL"]})
        terminal.expect("Choose a vendor")
        terminal.send("mist")
        terminal.expect("Paste the key for")
        terminal.press(server.key)
        terminal.expect("*" * len(server.key))
        terminal.press(ENTER)
        terminal.expect("The model is now mistral/mistral-large-4")
        terminal.send("Hi")
        terminal.expect("Hello there", "context 0%", "$0.00")
        terminal.send("/quit")
        assert terminal.ended() == 0
    files = [path for path in dsh.home.rglob("*") if path.is_file()]
    holders = [path.name for path in files if server.key.encode() in path.read_bytes()]
    assert (holders, server.key.encode() in terminal.raw) == (["credentials.json"], False)


def test_a_first_run_keeps_a_task_and_takes_a_gateways_key(dsh, chat):
    with ModelServer(["Fixed"]) as server:
        terminal = chat(env={"OPENAI_BASE_URL": server.env["OPENAI_BASE_URL"]})
        terminal.expect("Choose a vendor")
        terminal.send("Please fix foo.py")
        terminal.until(lambda: "Choose a vendor" not in terminal.text)
        terminal.expect("> Please fix foo.py")
        terminal.press(CTRL_C)
        terminal.send("/login openai sk-misplaced")
        terminal.expect("It then asks for the key")
        terminal.send("/login")
        terminal.expect("Choose a vendor")
        terminal.send("openai")
        terminal.expect("Start it, or give it a key", "Paste the key")
        terminal.send(server.key)
        terminal.expect("The key is stored", "The model is now")
        terminal.send("Go")
        terminal.expect("Fixed")
    assert "sk-" not in (dsh.home / "chat-history.jsonl").read_text()


def test_a_fork_keeps_its_own_model_when_it_is_resumed(dsh, chat):
    with ModelServer(["One", "Two", "Three"]) as server:
        terminal = chat(server=server)
        terminal.send("first")
        terminal.expect("One")
        terminal.idle()
        parent = dsh.log().stem
        terminal.send("/fork\r/model openai/local\rsecond")
        terminal.expect("Two")
        terminal.idle()
        [fork] = {path.stem for path in dsh.log().parent.glob("*.jsonl")} - {parent}
        terminal.send(f"/resume {parent}\r/resume {fork}\rthird")
        terminal.expect("Three")
    assert [seen.model for seen in server.requests] == ["deepseek-v4-pro", "local", "local"]


def test_with_several_keys_the_model_is_chosen_once(dsh, chat):
    with ModelServer(["One", "Two", "Three"]) as server:
        env = server.env | {"DEEPSEEK_API_KEY": ""}
        terminal = chat(env=env)
        terminal.expect("several vendors", "→ anthropic/claude-sonnet-5-5")
        terminal.press(ESC)
        terminal.until(lambda: "Choose a model" not in terminal.text)
        terminal.send("/model sonnet")
        terminal.expect('"sonnet" fits')
        terminal.send("/model sonnet-5-5 low")
        terminal.expect("now anthropic/claude-sonnet-5-5, with effort low")
        terminal.send("Hi")
        terminal.expect("One")
        terminal.send("/quit")
        assert terminal.ended() == 0
        dsh("run", "--continue", "Again", server=server)
        dsh("run", "Anew", server=server)
    chosen = [(seen.model, seen.body["output_config"]["effort"]) for seen in server.requests]
    assert chosen == [("claude-sonnet-5-5", "low")] * 3


def test_login_asks_at_a_terminal_and_does_not_show_the_key(dsh, chat):
    terminal = chat("login", until="Provider:")
    terminal.expect("1  anthropic")
    terminal.send("1")
    terminal.expect("Key for https://api.anthropic.com")
    terminal.send("sk-typed")
    assert terminal.ended() == 0
    assert "sk-typed" in (dsh.home / "credentials.json").read_text()
    assert b"sk-typed" not in terminal.raw


def test_without_a_terminal_it_points_to_run(dsh):
    assert "dsh run" in dsh(expect=2).stderr
    assert "chat" in dsh("--help").stdout


def test_run_pays_nothing_for_the_chat(dsh):
    with ModelServer(["done"]) as server:
        report = dsh("run", "go", server=server, env={"PYTHONVERBOSE": "1"}).stderr
    imported = set(re.findall(r"^import '(\w+)", report, re.MULTILINE))
    assert "dsh_agent_loop" in imported
    assert not imported & {"prompt_toolkit", "rich", "dsh_chat", "dsh_slash_builtin", "dsh_todo"}
    assert not {"todo_write", "ask_user"} & set(server.requests[0].tools)


@pytest.mark.parametrize("way", ["/quit\r", signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_queued_message_outlives_the_chat(dsh, chat, way):
    with ModelServer([say("Thinking it over").stalled(), "Fine"]) as server:
        terminal = chat(server=server)
        terminal.send("Begin")
        terminal.expect("Thinking it")
        terminal.send("Use tabs")
        terminal.until(lambda: "Use tabs" in dsh.log().read_text())
        terminal.press(way) if isinstance(way, str) else terminal.process.send_signal(way)
        terminal.ended()
        said = dsh("run", "Go on", "--continue", server=server).stderr
    assert 'sent with your next message: "Use tabs"' in said
    assert server.requests[-1].prompts.count("Use tabs") == 1


def test_what_is_typed_behind_quit_is_kept_and_can_be_taken_back(chat):
    with ModelServer(["Fine"]) as server:
        terminal = chat(server=server)
        terminal.press("/quit\rUse tabs\r")
        assert terminal.ended() == 0
        terminal = chat("--continue", server=server)
        terminal.expect("↳ Use tabs")
        terminal.press(ESC)
        terminal.expect("> Use tabs")
    assert not server.requests


@pytest.mark.parametrize("keys", [["m\r", "d\r"], [CTRL_C]], ids=["merge", "interrupt"])
def test_the_chat_asks_what_to_do_with_its_worktree(dsh, chat, keys):
    init = "git init -q; git config user.name Test; git config user.email test@example.com"
    first = "echo '*.db' >.gitignore; git add .; git commit -qm First"
    subprocess.run(["sh", "-ec", f"{init}; {first}"], cwd=dsh.workspace, check=True)
    with ModelServer([call("bash", command="touch a x.db"), "Made them"]) as server:
        terminal = chat("--worktree", "talk", server=server)
        terminal.send("/new")
        terminal.send("Make files")
        terminal.expect("Made them")
        terminal.send("/quit")
        for asked, key in enumerate(keys, 1):
            terminal.until(lambda asked=asked: terminal.text.count("Enter keeps it") == asked)
            terminal.press(key)
        is_kept = keys == [CTRL_C]
        assert terminal.ended() == (130 if is_kept else 0)
    assert (dsh.workspace / "a").exists() != is_kept
    assert bool(list(dsh.home.glob("worktrees/*/talk/x.db"))) == is_kept
    assert ("dsh worktrees merge talk" in terminal.text) == is_kept
