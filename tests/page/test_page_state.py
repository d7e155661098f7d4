"""What the page says of each session, and that nothing typed in it is lost."""

import pytest
from playwright.sync_api import expect

from dsh_testing.model_server import call, http_error, say

WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}
WAIT = "until [ -e go ]; do sleep 0.05; done"
# Headless Chromium has nowhere to show one.
NOTIFICATIONS = """window.notified = [];
window.Notification = class {
    static permission = "granted";
    constructor(title, { body }) { notified.push(`${title}: ${body}`); }
}"""


def state(page, title):
    return expect(page.locator("#sessions button", has_text=title).locator(".state"))


def paste(page, text):
    page.box.evaluate(
        """(box, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            box.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        text,
    )


@pytest.mark.slow
def test_every_tab_knows_how_each_session_stands(web, dsh):
    web.context.add_init_script(NOTIFICATIONS)
    script = [call("bash", command=WAIT), call("bash", command="true", **WIDER), "Done"]
    web.start([*script, http_error(400, "No"), say("Hm").stalled()])
    first, second = web.tab(), web.tab()
    first.send("Long job")
    state(second, "Long job").to_have_text("running")
    expect(first.page).to_have_title("◐ Long job · running · dsh")
    (dsh.workspace / "go").touch()
    state(second, "Long job").to_have_text("waiting")
    expect(second.page).to_have_title("(1) A new session · dsh")
    (dsh.workspace / "go").unlink()
    first.press("Allow once")
    state(second, "Long job").to_have_text("finished")
    first.send("Again")
    state(second, "Long job").to_have_text("failed")
    assert second.evaluate("notified") == ["Long job: Waiting for you"]
    assert first.evaluate("notified") == []

    second.send("Stalling")
    second.shows("Hm")
    web.tab()
    dsh.wait_until(lambda: len([*(dsh.home / "web/states").glob("*.json")]) == 3)
    web.process.kill()
    web.process.wait()
    second.shows("connection to dsh was lost", "#connection")
    expect(second.locator("#transcript")).to_have_attribute("aria-busy", "false")
    expect(second.locator("#stop")).to_be_hidden()
    state(first, "Stalling").to_have_count(0)

    page = web.start([]).tab()
    state(page, "Long job").to_have_text("failed")
    state(page, "Stalling").to_have_text("failed")
    page.press("Stalling", "#sessions")
    page.shows("dsh ended unexpectedly during this turn")
    web.stop()
    assert len([*(dsh.home / "sessions").glob("*.jsonl")]) == 2, "a blank session was kept"


@pytest.mark.slow
def test_a_session_that_ends_out_of_sight_is_unread_until_it_is_seen(web, dsh):
    web.context.add_init_script(NOTIFICATIONS)
    page = web.start([call("bash", command=WAIT), "Done"]).tab()
    page.send("Long job")
    page.shows("until")
    page.new_session()
    (dsh.workspace / "go").touch()
    state(page, "Long job").to_have_text("unread")
    assert page.evaluate("notified") == ["Long job: Finished"]
    web.stop()
    assert len([*(dsh.home / "sessions").glob("*.jsonl")]) == 1, "an unused session was kept"
    page = web.start([]).tab()
    state(page, "Long job").to_have_text("unread")
    page.press("Long job", "#sessions")
    state(page, "Long job").to_have_text("finished")


def test_an_undone_turn_looks_it_and_can_be_redone_or_rewound(web, dsh):
    todo = call("todo_write", todos=[{"content": "Tidy up", "status": "pending"}])
    page = web.start(["Hello", todo, call("bash", command="touch made"), "Made it", "Anew"]).tab()
    for text, answer in (("First", "Hello"), ("Second", "Made it")):
        page.send(text)
        page.finishes(answer)
    page.get_by_role("button", name="Undo").dblclick()
    page.press("Yes", "dialog")
    for _ in ("live", "reloaded"):
        expect(page.locator(".undone :is(.user, .markdown)")).to_have_text(["Second", "Made it"])
        expect(page.locator("#permission")).not_to_be_empty()
        expect(page.get_by_text("To do")).to_be_hidden()
        expect(page.locator("dialog")).to_have_count(0)
        page.reload()
    page.press("Redo")
    page.press("Yes", "dialog")
    page.shows("Turn 2 returned")
    expect(page.locator(".undone")).to_have_count(0)
    expect(page.locator("#redo")).to_be_hidden()
    page.shows("Tidy up", "#panels")
    page.locator(".said").first.get_by_role("button", name="Rewind").click()
    page.press("The files and the conversation")
    page.press("Yes", "dialog")
    expect(page.locator(".undone .user")).to_have_text(["First", "Second"])
    assert not (dsh.workspace / "made").exists()
    expect(page.locator("#redo")).to_be_visible()
    page.send("Third")
    page.finishes("Anew")
    expect(page.locator("#redo")).to_be_hidden()


def test_failures_refusals_and_notices_are_told_apart_and_stay_in_place(web, dsh):
    def script(seen):
        if "Go" not in seen.prompts:
            return (
                http_error(400, "No")
                if (dsh.workspace / "go").exists()
                else call("bash", command=WAIT)
            )
        return next(steps, "Noted")

    steps = iter(
        [
            call("bash", command="sleep 0.2; exit 3", run_in_background=True),
            call("bash", command="true", **WIDER),
            http_error(500, "Busy"),
            call("subagent", description="Scout", prompt="Look"),
        ]
    )
    page = web.start(script, "--set", "llm-retry.first_delay=0").tab()
    page.send("Go")
    page.get_by_label("Why not").press_sequentially("Not there\n")
    page.shows("denied", ".call.denied small")
    page.get_by_text("Subagents · 1 running").click()
    page.press("Scout", "#panels")
    page.shows("until", "dialog .call.running")
    (dsh.workspace / "go").touch()
    page.shows("No", "dialog .remark.failed")
    page.press("Close")
    page.finishes("Noted")
    expect(page.box).to_have_value("")
    page.shows("Jobs · 1 failed", "#panels")
    page.shows("Subagents · 1 failed", "#panels")
    order = page.locator("#transcript > .batch > *")
    before = order.all_text_contents()
    assert "Busy" in "".join(before[1:])
    page.reload()
    expect(order).to_have_text(before)


@pytest.mark.slow
def test_drafts_stay_with_their_session_through_a_reload_and_a_restart(web, dsh):
    page = web.start([call("bash", command="true", **WIDER)]).tab()
    page.send("Begin")
    page.get_by_label("Why not").fill("Not that way")
    page.box.fill("Half a thought")
    paste(page, "line\n" * 12_000)
    page.shows("pasted.txt", "#files")
    page.reload()
    expect(page.get_by_label("Why not")).to_have_value("Not that way")
    expect(page.box).to_have_value("Half a thought")
    address = page.url

    page.new_session()
    expect(page.box).to_have_value("")
    expect(page.locator("#files")).to_be_empty()
    page.box.fill("For the other")
    page.shows("For the other", "#sessions")
    page.press("Begin", "#sessions")
    expect(page.box).to_have_value("Half a thought")
    web.tab(address).box.fill("A whole thought")
    expect(page.box).to_have_value("A whole thought")
    web.stop()

    page = web.start(["Read"]).tab()
    assert page.url.partition("?")[2] == address.partition("?")[2]
    page.shows("dsh closed this session during this turn")
    expect(page.box).to_have_value("A whole thought\n\nNot that way")
    page.shows("pasted.txt", "#files")
    page.press("Send")
    page.finishes("Read")
    assert "line\n" * 12_000 in "".join(web.model.requests[0].prompts)
    expect(page.locator(".user .file summary")).to_have_text("pasted.txt")
    expect(page.locator(".user .file pre")).to_be_hidden()
    page.press("For the other", "#sessions")
    expect(page.box).to_have_value("For the other")
    web.stop()
    assert len([*(dsh.home / "web/drafts").iterdir()]) == 1


@pytest.mark.parametrize("was_blank", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_what_is_typed_while_dsh_is_away_reaches_its_next_run_on_the_same_port(web, was_blank):
    page = web.start([]).tab()
    if not was_blank:
        page.box.fill("Before")
        page.shows("Before", "#sessions")
    web.stop()
    page.shows("dsh was stopped", "#connection")
    page.box.fill("Before and after")
    web.start([], "--port", web.address.port)
    page.shows("dsh has started again", "#connection")
    page.goto(web.link)
    expect(page.locator("#connection")).to_be_hidden()
    page.shows("Before and after", "#sessions")
    expect(web.tab(page.url).box).to_have_value("Before and after")


def test_queued_messages_are_edited_and_withdrawn(web, dsh):
    page = web.start([call("bash", command=WAIT), "Done"]).tab()
    page.send("Go")
    page.shows("until")
    file = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"The file"}
    page.locator("#chooser").set_input_files(file)
    for text in ("Use tabs", "Never mind", "Be brief"):
        page.send(text)
    queued = page.locator("#queued > div")
    expect(queued).to_have_count(3)
    queued.nth(1).get_by_role("button", name="Withdraw").click()
    expect(queued).to_have_count(2)
    queued.first.get_by_role("button", name="Edit").click()
    page.get_by_label("Queued text").fill("Use spaces")
    page.keyboard.press("Enter")
    page.shows("Use spaces (1 attached)", "#queued")
    queued.last.get_by_role("button", name="Edit").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("Be very brief")
    page.shows("draft", "#sessions")
    (dsh.workspace / "go").touch()
    page.finishes("Done")
    quoted = "Use spaces\n\nAttached: a.txt\n<content>\nThe file\n</content>"
    assert f"{quoted}Be brief" in "".join(web.model.requests[1].prompts)
    expect(page.box).to_have_value("Be very brief")


def test_a_goal_is_in_view_until_it_is_met(web):
    script = ["Done", say("Hm").stalled(), call("bash", command="touch made"), "Now it is"]
    page = web.start(script).tab()
    page.send("/goal ls made")
    page.shows("Goal not met (exit 2)", ".call.failed summary")
    page.shows("Hm")
    page.press("Stop")
    page.shows("Goal (paused, check 1: exit 2): ls made", "#goal")
    page.press("Resume")
    page.finishes("Goal met.")
    expect(page.locator("#goal")).to_be_hidden()


@pytest.mark.slow
def test_a_race_shows_its_diffs_and_applies_the_one_that_is_picked(web, dsh):
    def script(seen):
        write = call("bash", command=f"echo '<b>{seen.model}</b>' > who")
        return f"By {seen.model}" if seen.results else write

    page = web.start(script).tab()
    page.send("/race --with openai/first,openai/second Sign it")
    page.shows("+<b>first</b>", "dialog .added >> nth=0")
    page.shows("+<b>second</b>", "dialog .added >> nth=1")
    assert not (dsh.workspace / "who").exists()
    page.locator("dialog button", has_text="openai/second").click()
    page.finishes("By second")
    assert (dsh.workspace / "who").read_text() == "<b>second</b>\n"
    page.press("Undo")
    page.press("Yes")
    page.shows("Turn 1 is undone")
    assert not (dsh.workspace / "who").exists()
