"""`dsh web`, in a real browser."""

import base64
import json
import re
import socket
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from dsh_testing.model_server import ModelServer, call, http_error, say

WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
MARKUP = "<img src=x onerror=document.title=1><b>bold"
ASKING = ("--set", f"asking.use={Path(__file__).parents[1] / 'asking_plugin.py'}")


def test_send_steer_approve_see_the_diff_interrupt_quit_and_resume(web, dsh):
    target = dsh.workspace.parent / "notes.txt"
    write = call("write", file_path=str(target), content="tidy\n", **WIDER)
    page = web.start([write, say("Now for a long story").stalled()]).tab()
    page.send("Write the notes")
    page.shows("+tidy", ".prompt .added")
    page.send("Keep it short")
    page.shows("Keep it short", "#queued")
    assert not target.exists()
    page.press("Allow once")
    expect(page.locator(".call .added")).to_be_visible()
    page.shows("long story")
    assert target.read_text() == "tidy\n"
    assert "Keep it short" in web.model.requests[1].text
    page.keyboard.press("Escape")
    page.finishes("Stopped.")
    web.stop()
    page.shows("dsh was stopped", "#connection")
    page.send("Unsent")
    page.shows("nothing was sent", "#problem")
    expect(page.get_by_label("Message")).to_have_value("Unsent")

    page = web.start(["Welcome back"]).tab()
    page.get_by_label("Search sessions").fill("no such words")
    page.shows("No sessions", "#sessions")
    page.get_by_label("Search sessions").fill("NOTES write")
    page.press("Write the notes", "#sessions")
    page.send("Go on")
    page.finishes("Welcome back")
    page.shows("+tidy", ".call .added")
    assert "Keep it short" in web.model.requests[0].text
    page.send("/quit")
    page.shows("This session is closed")
    page.press("Write the notes", "#sessions")
    expect(page.locator(".remark")).not_to_contain_text(["is closed"])


def test_a_reload_mid_turn_loses_nothing(web):
    page = web.start([say("Half an answer", reasoning="Let me see").stalled(), "Both read"]).tab()
    page.send("Begin")
    page.shows("Half an answer")
    page.send("Steering")
    page.shows("Steering", "#queued")
    page.get_by_label("Message").fill("Still typing")
    page.reload()
    expect(page.locator(".draft > .markdown")).to_have_text("Half an answer")
    page.shows("Let me see", ".thinking")
    expect(page.get_by_label("Message")).to_have_value("Still typing")
    page.press("Stop")
    page.finishes("Stopped.")
    page.send("Again")
    page.finishes("Both read")
    expect(page.locator(".user")).to_have_text(["Begin", "Steering", "Again"])


def test_an_approval_outlives_its_tab_and_two_tabs_share_a_session(web, dsh):
    touch = call("bash", command="touch ../marker", **WIDER)
    ask = call("ask_user", question="Which one?", options=["Red", "Blue"])
    page = web.start([touch, ask, touch, touch]).tab()
    page.send("Go")
    page.shows("touch ../marker", ".prompt")
    address = page.url
    page.close()
    first, second = web.tab(address), web.tab(address)
    first.shows("touch ../marker", ".prompt")
    second.get_by_label("Why not").fill("Not there")
    second.keyboard.press("Enter")
    first.press("Blue")
    second.shows("touch ../marker", ".prompt")
    assert "Not there" in web.model.requests[1].last_result
    assert web.model.requests[2].last_result == "Blue"
    second.press("Stop")
    first.finishes("Stopped.")
    expect(first.locator(".prompt")).to_have_count(0)
    first.send("Once more")
    second.shows("touch ../marker", ".prompt")
    web.stop()
    assert dsh.events("turn/end")[1]["reason"]["kind"] == "aborted"
    assert not (dsh.workspace.parent / "marker").exists()


def test_a_question_between_turns_offers_what_fits_and_can_be_withdrawn(web, dsh):
    wish, page = dsh.workspace / "ask", web.start([], *ASKING).tab()
    page.get_by_label("Message").fill("A draft")
    wish.write_text("3000")
    narrow = ["Allow once", "Allow for this session", "Always allow here"]
    expect(page.locator(".prompt button")).to_have_text([*narrow, "Deny"])
    expect(page.get_by_label("Message")).to_be_focused()
    wish.unlink()
    expect(page.locator(".prompt")).to_have_count(0)
    wish.write_text("example.com:443")
    page.press("Always allow in every project")
    expect(page.locator(".prompt")).to_have_count(0)
    while wish.exists():
        page.wait_for_timeout(20)
    wish.write_text("example.org:443")
    page.press("Allow this host for this session")
    expect(page.locator(".prompt")).to_have_count(0)
    expect(page.get_by_label("Message")).to_have_value("A draft")
    [kept] = json.loads(dsh("approvals", "--json").stdout)
    assert (kept["workspace"], kept["arguments"]) == (None, {"host": "example.com:443"})


def test_a_plan_is_edited_and_accepted(web, dsh):
    touch = call("bash", command="touch made")
    page = web.start([touch, call("exit_plan_mode", plan="Plan A"), touch, "Built"]).tab()
    page.send("/plan Build it")
    page.shows("Plan A", ".prompt")
    page.shows("plan", "#permission")
    assert not (dsh.workspace / "made").exists()
    page.press("Edit the plan")
    expect(page.get_by_label("Your version")).to_have_value("Plan A")
    page.get_by_label("Your version").fill("Plan B\n1. Touch it")
    page.press("Save")
    page.shows("Plan B", ".prompt .markdown")
    page.press("Accept the plan")
    page.finishes("Built")
    page.shows("workspace-write", "#permission")
    assert (dsh.workspace / "made").exists()
    assert web.model.requests[2].last_result.endswith("Plan B\n1. Touch it")


def test_the_plan_flag_holds_in_every_new_session(web):
    page = web.start([], "--plan", "--permission", "read-only").tab()
    page.shows("plan", "#permission")
    page.send("/new")
    page.send("/status")
    expect(page.locator("#transcript")).to_contain_text(re.compile(r"permission\s*plan"))
    page.send("/plan off")
    page.shows("read-only", "#permission")


def test_the_second_half_of_a_double_click_answers_nothing(web):
    page = web.start([call("ask_user", question="Which?", options=["Red", "Blue"]), "Done"]).tab()
    page.send("Go")
    for name in ("Red", "Answer"):
        page.get_by_role("button", name=name, exact=True).hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
    page.press("Blue")
    page.finishes("Done")
    assert web.model.requests[1].last_result == "Blue"


def test_markdown_is_drawn_and_markup_stays_text(web, dsh):
    answer = (
        f"# Title\n{MARKUP} **strong `code`** [a](javascript:alert(1)) [b](http://127.0.0.1/b)\n\n"
        f"- one\n- two\n\n| x | y |\n|---|---|\n| 1 | 2 |\n\n```html\n{MARKUP}\n# kept\n```\nEnd"
    )
    script = [call("write", file_path=MARKUP, content=MARKUP), answer, http_error(400, MARKUP)]
    page = web.start(script).tab()
    page.send(MARKUP)
    page.finishes("End")
    page.send("Fail")
    page.shows(MARKUP, ".remark.failed")
    for where in (".user >> nth=0", ".call summary", ".added", ".markdown pre", "#sessions"):
        page.shows(MARKUP, where)
    drawn = {"h1": ["Title"], "strong code": ["code"], "a": ["b"], "li": ["one", "two"]}
    for selector, texts in (drawn | {"td": ["1", "2"]}).items():
        expect(page.locator(f".markdown {selector}")).to_have_text(texts)
    expect(page.locator("main img, b")).to_have_count(0)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.locator("main").evaluate("main => { main.innerHTML = 'anything' }")


def test_a_long_answer_is_whole_and_the_view_follows_it(web):
    paragraphs = [f"Paragraph {number}" for number in range(200)]
    page = web.start([say("\n\n".join(paragraphs) + "\n").stalled()]).tab()
    page.send("Go")
    for _ in ("as it streams", "from the log"):
        expect(page.locator(".markdown p")).to_have_text(paragraphs)
        expect(page.get_by_text(paragraphs[-1])).to_be_in_viewport()
        page.keyboard.press("Escape")
        page.finishes("Stopped.")
        page.reload()


def test_a_5_mb_paste_and_an_image_reach_the_agent(web, dsh):
    def count(seen):
        return call("bash", command=f"wc -c {seen.text.split('stored at ')[1].split()[0]}")

    page = web.start([count, "Counted", "A red dot"]).tab()
    page.get_by_label("Message").evaluate(
        """box => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", "line\\n".repeat(1e6));
            box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }"""
    )
    page.send("Count this")
    page.finishes("Counted")
    assert "5000000" in web.model.requests[1].last_result

    def choose(data):
        file = {"name": "dot.png", "mimeType": "image/png", "buffer": data}
        page.locator("#chooser").set_input_files(file)

    choose(b"not an image")
    page.send("Look")
    page.shows("dot.png", "#problem")
    expect(page.get_by_label("Message")).to_have_value("Look")
    page.press("dot.png")
    choose(base64.b64decode(PNG))
    page.press("Send")
    expect(page.locator(".user img")).to_have_js_property("naturalWidth", 1)


def test_looking_at_a_session_under_a_wider_flag_does_not_widen_it(web, dsh):
    with ModelServer(["Only read"]) as server:
        dsh("run", "Look around", "--permission", "read-only", server=server)
    for flags in (["--permission", "danger-full-access"], []):
        page = web.start([], *flags).tab()
        page.press("Look around")
        page.shows("Only read")
        page.shows(flags[1] if flags else "read-only", "#permission")
        web.stop()


def test_an_approval_is_kept_as_a_prefix(web, dsh):
    script = [call("bash", command=f"git status {option}", **WIDER) for option in ("-s", "-b")]
    page = web.start([*script, "Both ran"]).tab()
    page.send("Go")
    page.press("Allow every `git status ...` in this project")
    page.finishes("Both ran")
    assert "bash(git status *)" in dsh("approvals").stdout


def test_switches_commands_fork_and_the_graph_in_a_narrow_window(web):
    page = web.start(["One", "Two"], "--permission", "danger-full-access").tab()
    page.get_by_label("Message").fill("/perm")
    page.shows("/permission", "#completions")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.press("read-only")
    page.shows("read-only", "#permission")
    page.set_viewport_size({"width": 360, "height": 640})
    page.send("/model openai/gpt-test")
    page.shows("gpt-test", "#model")
    page.send("/modle")
    page.shows("Did you mean /model", "#problem")
    page.send("x" * 300)
    page.finishes("One")
    assert web.model.requests[0].model == "gpt-test"
    assert page.locator("html").evaluate("root => root.scrollWidth") == 360
    original = page.url
    page.press("Fork")
    page.shows("This is a copy")
    assert page.url != original
    page.send("In the copy")
    page.finishes("Two")
    assert web.model.requests[1].model == "gpt-test"
    page.shows("read-only", "#permission")
    page.press("Sessions")
    expect(page.locator("#sessions button")).to_have_count(2)
    page.press("Light or dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.press("Seams")
    page.shows("Shell", ".seams")


def test_the_undo_button_shows_what_will_change_and_asks(web, dsh):
    page = web.start([call("bash", command="echo text >made.txt"), "Made it"]).tab()
    page.send("Make it")
    page.finishes("Made it")
    page.press("Undo")
    page.shows("made.txt", "dialog table")
    page.shows("-text", "dialog .removed")
    assert (dsh.workspace / "made.txt").exists()
    page.press("Yes")
    page.shows("Turn 1 is undone")
    assert not (dsh.workspace / "made.txt").exists()
    page.reload()
    page.shows("Turn 1 left the model's history")


def test_lost_history_is_announced_and_undo_offers_git(web, dsh):
    git = "git init -q; git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m 1"
    subprocess.run(git, shell=True, cwd=dsh.workspace, check=True)
    page = web.start([call("bash", command="rm -rf .git"), "Tidied"]).tab()
    page.send("Tidy")
    page.shows("destroyed or rewrote git history")
    page.finishes("Tidied")
    page.press("Undo")
    page.shows("repository .git", "dialog table")
    page.press("Yes, with git")
    page.shows("Turn 1 is undone")
    assert (dsh.workspace / ".git/HEAD").exists()


def test_a_plugins_tool_is_shown_by_its_traits(web, dsh):
    page = web.start([call("rewrite", name="tidy", target="a.txt"), "Done"], *dsh.other_tools).tab()
    page.send("Go")
    expect(page.locator(".call summary code")).to_have_text("a.txt")
    page.shows("+after", ".prompt .added")
    page.press("Allow once")
    page.shows("-before", ".call.done .removed")


def test_todos_jobs_and_subagents_are_listed(web):
    script = [
        call("todo_write", todos=[{"content": "Look round", "status": "in_progress"}]),
        call("bash", command="sleep 600", run_in_background=True),
        call("subagent", description="Scout", prompt="Look"),
        "The child's report",
        "All started",
        "Noted",
    ]
    page = web.start(script).tab()
    page.send("Go")
    page.finishes("All started")
    page.shows("Look round", "#panels")
    page.get_by_text("Jobs · 1 running").click()
    page.press("Kill")
    page.shows("Jobs · 1 stopped", "#panels")
    page.get_by_text("Subagents · 1 done").click()
    page.press("Scout")
    page.shows("The child's report", "dialog")


def test_a_workspace_is_chosen_by_browsing(web, dsh):
    page = web.start([call("write", file_path="here", content="x"), "Done"]).tab()
    page.locator("#workspace").click()
    expect(page.get_by_label("Path")).to_have_value(str(dsh.workspace))
    page.get_by_label("Path").fill(str(dsh.workspace / "missing"))
    page.press("Work here")
    page.shows("is not a directory", "dialog")
    page.get_by_label("Path").fill(str(dsh.workspace.parent))
    page.get_by_label("New folder").fill("other")
    page.press("Create")
    expect(page.get_by_label("Path")).to_have_value(str(dsh.workspace.parent / "other"))
    page.press("Work here")
    page.shows("other", "#workspace")
    page.send("Write")
    page.finishes("Done")
    assert (dsh.workspace.parent / "other/here").exists()


def test_a_workspace_is_chosen_in_the_profiles_dialog(web, dsh):
    (chosen := dsh.workspace / "chosen").mkdir()
    use = "directory-picker.use=directory-picker-native"
    command = f"directory-picker.command={json.dumps(['echo', str(chosen)])}"
    page = web.start([], "--set", use, "--set", command).tab()
    page.locator("#workspace").click()
    page.shows("chosen", "#workspace")


@pytest.mark.only_on("linux")
def test_the_browser_is_opened_and_no_command_can_find_the_token(web, dsh, tmp_path):
    opened = tmp_path / "opened"
    opener = tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\n(env; echo "$1") > {opened}.new; mv {opened}.new {opened}\n')
    opener.chmod(0o700)
    desktop = {"DISPLAY": ":none", "BROWSER": str(opener), "SSH_TTY": "", "SSH_CONNECTION": ""}
    look = call("bash", command="env; cat $DSH_HOME/*.html")
    web.start([look, "Done"], "--profile", "local", env=desktop)
    dsh.wait_until(opened.exists)
    page = web.blank_tab()
    page.goto(opened.read_text().splitlines()[-1], wait_until="commit")
    page.shows("unconfined", "#permission")
    page.send("Look")
    page.finishes("Done")
    assert "PATH=" in web.model.requests[1].last_result
    assert "API_KEY" not in opened.read_text()
    process = Path(f"/proc/{web.process.pid}")
    files = [opened, process / "cmdline", process / "environ", *dsh.home.rglob("*")]
    seen = [page.url, web.model.requests[1].text]
    seen += [file.read_text(errors="replace") for file in files if file.is_file()]
    assert not any(web.address.fragment in text for text in seen)


def test_the_host_the_origin_and_the_token_are_checked(web):
    web.start([])

    def get(path="/", **headers):
        with closing(HTTPConnection(web.address.netloc, timeout=40)) as connection:
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                return response

    assert web.address.hostname == "127.0.0.1"
    assert "default-src 'none'" in get().headers["Content-Security-Policy"]
    assert get(Host=f"other.test:{web.address.port}").status == 403
    assert get(Origin="http://other.test").status == 403
    assert get("/..%2f_auth.py").status == 404
    for origin in (None, "null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"), web.socket(origin=origin):
            pass
    for token in ("", "é", b"bytes", web.address.fragment[:-1]):
        with web.socket() as stranger:
            stranger.send(token)
            with pytest.raises(ConnectionClosed, match="4401"):
                stranger.recv(40)
    with web.socket() as owner:
        owner.send(web.address.fragment)
        for request, complaint in [
            ("{", "JSON"),
            ("[]", "has an id"),
            ('{"id": 1, "method": "answer", "params": {}}', "no method"),
            ('{"id": 1, "method": "send", "params": {"text": 1}}', "valid string"),
            ('{"id": 1, "method": "send", "params": {"text": "a"}}', "No session is open"),
            ('{"id": 1, "method": "open", "params": {"session": "gone"}}', "gone"),
        ]:
            owner.send(request)
            assert complaint in json.loads(owner.recv(40))[0]["error"]
    page = web.blank_tab()
    page.goto(web.link.partition("#")[0])
    page.shows("Open the link", "#connection")
    page.goto(web.link)
    page.shows("workspace-write", "#permission")
    web.stop()


def test_a_port_in_use_or_a_missing_session_is_named(dsh):
    assert "gone" in dsh("web", "--no-open", "--resume", "gone", expect=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} cannot be used" in dsh("web", "--port", port, expect=2).stderr


@pytest.mark.slow
def test_a_queued_message_outlives_the_server_and_a_moved_session_is_read_and_moved(web, dsh):
    page = web.start([say("Thinking it over").stalled()]).tab()
    page.send("Begin here")
    page.shows("Thinking it")
    page.send("Use tabs")
    page.shows("Use tabs", "#queued")
    web.stop()
    dsh.workspace = dsh.workspace.rename(dsh.workspace.with_name("renamed"))

    page = web.start([call("bash", command="touch made"), "Made it"]).tab()
    page.press("Begin here")
    page.shows("Thinking it")
    page.shows("Use tabs", "#queued")
    page.send("Go on")
    page.shows("move the session", "#problem")
    page.press("Move the session")
    expect(page.get_by_label("Path")).to_have_value(str(dsh.workspace))
    page.press("Work here")
    page.shows("sent with your next message")
    expect(page.locator("dialog")).to_be_hidden()
    page.send("Go on")
    page.finishes("Made it")
    assert "Use tabs" in web.model.requests[0].prompts
    assert (dsh.workspace / "made").exists()
