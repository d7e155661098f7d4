"""Keys, clicks and choices do what a person expects of them."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from dsh_testing.model_server import ModelServer, call, http_error, say

WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}
KEY = "sk-typed-in-the-page"
GIT = "git -c user.name=T -c user.email=t@example.com"


def test_escape_stops_the_turn_only_where_it_means_nothing_else(web):
    page = web.start([call("bash", command="echo line\n" * 300, **WIDER)]).tab()
    page.set_viewport_size({"width": 400, "height": 700})
    page.send("Go")
    for name in ("Allow once", "Deny"):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
    page.get_by_label("Why not").press("Escape")
    page.press("Sessions")
    page.get_by_label("Search sessions").press("Escape")
    expect(page.locator("#sidebar")).to_be_hidden()
    page.press("Sessions")
    page.mouse.click(390, 200)
    expect(page.locator("#sidebar")).to_be_hidden()
    page.box.fill("/co")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.box).to_have_value("/cost ")
    page.box.fill("/co")
    page.keyboard.press("Escape")
    expect(page.locator("#completions")).to_be_empty()
    page.send("/status")
    page.shows("workspace-write")
    expect(page.locator(".prompt")).to_be_visible()
    page.keyboard.press("Escape")
    page.finishes("Stopped.")


def test_a_question_is_markdown_and_the_message_box_answers_it(web):
    listing = call("bash", command="seq 200")
    question = call("ask_user", question="Which of **these**?\n\n- `a`\n- `b`")
    page = web.start(["Words\n\n" * 40, listing, question, say("Noted").stalled()]).tab()
    page.send("Talk")
    page.finishes("Words")
    page.send("Go")
    expect(page.locator(".prompt :is(strong, li code)")).to_have_text(["these", "a", "b"])
    page.send("The second")
    page.shows("Noted")
    assert web.model.requests[3].last_result == "The second"
    page.set_viewport_size({"width": 800, "height": 400})
    summary = page.locator(".call summary").first
    summary.click()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(summary).to_be_in_viewport()


def test_the_model_its_effort_and_a_narrow_mode_stay_but_full_access_does_not(web, dsh):
    (home := dsh.workspace.parent / "home").mkdir(exist_ok=True)
    page = web.start([], env={"SSH_TTY": "/dev/null", "HOME": str(home)}).tab()
    page.send("/model openai/gpt-5 high")
    page.send("/permission read-only")
    page.shows("read-only", "#permission")
    page.locator("#model").click()
    page.get_by_label("Narrow").fill("openai/gpt-5 ")
    page.locator("dialog [aria-current=true]").click()
    expect(page.get_by_text("with effort high")).to_have_count(2)
    page.new_session()
    page.locator("#workspace").click()
    expect(page.get_by_label("Path")).to_have_value(str(dsh.workspace))
    page.get_by_label("Path").fill("~")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Path")).to_have_value(str(home))
    page.get_by_label("New folder").fill("fresh")
    page.press("Work here")
    page.shows("fresh", "#workspace")
    page.send("/status")
    page.shows("openai/gpt-5, with effort high")
    page.shows("read-only")
    page.send("/permission danger-full-access")
    page.shows("danger-full-access", "#permission")
    page.new_session()
    page.shows("workspace-write", "#permission")
    page.press("Plan first")
    page.shows("plan", "#permission")
    expect(page.locator("#plan")).to_have_attribute("aria-pressed", "true")


def test_a_fork_is_made_once_names_its_parent_and_takes_a_title(web):
    page = web.start(["One"]).tab()
    page.send("The original")
    page.finishes("One")
    page.get_by_role("button", name="Fork").dblclick()
    page.shows("Fork of The original", "#parent")
    page.press("Rename")
    page.get_by_label("Title").fill("Second try")
    page.keyboard.press("Enter")
    page.shows("Second try", "#title")
    expect(page.locator("#sessions button")).to_contain_text(
        ["Second try↳ Fork of The", "The orig"]
    )
    expect(page.locator("#sessions button")).to_have_count(2)
    page.locator("#parent").click()
    expect(page.page).to_have_title("The original · finished · dsh")


def test_a_button_works_while_another_ones_command_still_runs(web):
    page = web.start([]).tab()
    page.evaluate("for (const id of ['plan', 'permission']) document.getElementById(id).click()")
    page.shows("read-only", "dialog")
    page.shows("plan", "#permission")


@pytest.mark.slow
def test_search_reads_whole_conversations_and_the_list_says_what_it_leaves_out(web, dsh):
    with ModelServer([f"{'Filler. ' * 100}\n\nThe zebra crossed.", "Words\n\n" * 100]) as server:
        dsh("run", "An old question", server=server)
        dsh("run", "--continue", "Go on", server=server)
    header, *events = dsh.log().read_text().splitlines()
    start = [e for e in events if "zebra" not in e][:3]
    for number in range(205):
        copy = json.dumps(json.loads(header) | {"id": f"copy{number}"})
        dsh.log().with_name(f"copy{number}.jsonl").write_text("\n".join([copy, *start, ""]))
    page = web.start([]).tab()
    page.press("Show more (6 older)")
    expect(page.locator("#sessions button")).to_have_count(206)
    page.get_by_label("Search sessions").fill("zebra cross")
    page.shows("The zebra crossed", "#sessions .snippet")
    page.locator("#sessions button").click()
    expect(page.get_by_role("main").get_by_text("The zebra crossed")).to_be_in_viewport()


def test_a_first_run_logs_in_and_advice_is_a_button(web, dsh):
    with ModelServer([http_error(402, "No credit"), "Hello"], key=KEY) as server:
        addresses = {name: value for name, value in server.env.items() if "KEY" not in name}
        no_keys = dict.fromkeys(server.env.keys() - addresses.keys(), "")
        env = {"SSH_TTY": "/dev/null", **addresses, **no_keys}
        page = web.start([], env=env).tab()
        page.press("Log in")
        page.press("anthropic", "dialog")
        expect(page.get_by_label("Key", exact=True)).to_have_attribute("type", "password")
        page.get_by_label("Key", exact=True).fill(KEY)
        page.keyboard.press("Enter")
        page.shows("The key is stored")
        expect(page.locator("#offers")).to_be_empty()
        page.send("Hi")
        page.shows("choose another model with /model", ".remark.failed")
        page.press("/model", ".remark.failed")
        page.shows("anthropic/", "dialog")
    holders = [f for f in dsh.home.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]
    assert [file.stem for file in holders] == ["credentials"]


def test_a_workspaces_set_up_is_shown_and_loads_once_trusted(web, dsh):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo Hooked"}]}]}
    (dsh.workspace / ".claude").mkdir()
    (dsh.workspace / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    page = web.start(["One", "Two"]).tab()
    page.send("/permission read-only")
    page.send("Before")
    page.finishes("One")
    page.box.fill("After")
    page.press("Review it")
    page.shows("echo Hooked", "dialog")
    page.press("Yes, trust them")
    expect(page.get_by_text("Not loaded")).to_have_count(0)
    page.shows("read-only", "#permission")
    expect(page.locator("#offers")).to_be_empty()
    page.press("Send")
    page.finishes("Two")
    assert ["Hooked" in request.text for request in web.model.requests] == [False, True]
    page.locator("#workspace").click()
    expect(page.get_by_label("Path")).to_have_value(str(dsh.workspace))
    web.stop()


@pytest.mark.slow
def test_sessions_in_worktrees_are_merged_dropped_and_resumed(web, dsh):
    start = f"git init -q -b main; {GIT} commit -q --allow-empty -m 1; git config user.name T"
    subprocess.run(
        f"{start}; git config user.email t@example.com", shell=True, cwd=dsh.workspace, check=True
    )
    touch = [call("bash", command=f"echo x > {name}") for name in ("kept", "lost")]
    page = web.start([touch[0], "Made one"]).tab()
    page.box.fill("Left behind")
    page.press("In a worktree")
    page.keyboard.type("Make a file\n", delay=15)
    page.finishes("Made one")
    assert "Make a file" in web.model.requests[0].prompts
    assert not (dsh.workspace / "kept").exists()
    used = page.url
    page.press("Left behind", "#sessions")
    expect(page.box).to_have_value("Left behind")
    page.send("/worktree")
    page.send("/status")
    page.shows("worktrees", "#transcript table")
    web.tab(used)
    web.stop()
    assert len(json.loads(dsh("worktrees", "--json").stdout)) == 1, "an empty worktree was kept"

    page = web.start([touch[1], "Made two", "Back"]).tab()
    page.locator("#worktree").click()
    page.shows("kept", "dialog table")
    page.press("Merge into main")
    page.shows("Merged into main")
    assert (dsh.workspace / "kept").exists()
    page.send("/permission danger-full-access")
    page.send("/fork And another")
    page.finishes("Made two")
    page.locator("#worktree").click()
    page.press("Drop it for good")
    page.shows("is dropped")
    expect(page.locator("#worktree")).to_be_hidden()
    page.shows("workspace-write", "#permission")
    assert json.loads(dsh("worktrees", "--json").stdout) == []
    assert not (dsh.workspace / "lost").exists()
    page.locator("#sessions button").last.click()
    expect(page.locator("#worktree")).to_be_visible()
    page.send("/quit")
    dsh.wait_until(lambda: not json.loads(dsh("worktrees", "--json").stdout))


@pytest.mark.parametrize(
    ("profile", "verdict", "shell"),
    [("default", "in a sandbox", "bash-sandbox"), ("local", "no sandbox", "bash-local")],
)
def test_the_seams_view_says_what_confines_the_agent(web, profile, verdict, shell):
    page = web.start([], "--profile", profile).tab()
    page.press("Seams")
    page.set_viewport_size({"width": 400, "height": 700})
    page.shows(verdict, ".verdict")
    first = page.locator(".seams li:not(.headings)").first
    expect(first.locator("strong, code")).to_have_text(["Shell", shell])
    expect(first).to_contain_text("The shell seam")
    assert page.locator("dialog").evaluate("box => box.scrollWidth <= box.clientWidth")
    sizes = "all => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
    assert min(page.locator("dialog *").evaluate_all(sizes)) >= 12
