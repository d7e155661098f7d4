"""Changes, and what commands print."""

import socket
import subprocess
import urllib.request

import pytest
from playwright.sync_api import expect

from dsh_testing.model_server import call

WAIT = "until [ -e go ]; do sleep 0.05; done"
COMMIT = "git init -q; git add .; git -c user.name=T -c user.email=t@example.com commit -qm 1"


def files(page):
    return expect(page.locator(".changed > summary"))


def review_and_comment(web, dsh):
    (dsh.workspace / "app.py").write_text("def f():\n    return 1\n")
    (dsh.workspace / "old name.txt").write_text("Some words\n")
    subprocess.run(f"{COMMIT}; mv old* 'new name.txt'", shell=True, cwd=dsh.workspace, check=True)
    change = call("bash", command="sed -i s/1/2/ app.py; mkdir lib; seq 100000 > lib/uv.lock")
    page = web.start([change, "Changed `app.py`:\n\n```py\nreturn 2\n```", "Mended"]).tab()
    page.send("Go")
    page.finishes("Changed")
    page.press("Changes")
    page.shows("Turn 1: 2 files +100,001 −1", "dialog")
    files(page).to_have_text(["app.py+1 −1", "lib/uv.locknew+100,000 −0"])
    page.shows("return", ".line.added .keyword")
    expect(page.locator(".line")).to_have_count(4)
    page.press("Uncommitted")
    files(page).to_contain_text(["app.py", "lib/uv.lock", "new name.txtmoved from old name.txt"])
    page.locator(".changed > summary").nth(1).click()
    page.press("Show more (99,601 lines)")
    expect(page.locator(".line")).to_have_count(804)
    page.press("Comment on app.py, line 2")
    page.keyboard.type("Why two?")
    page.reload()
    expect(page.locator("#permission")).not_to_be_empty()
    page.press("Changes")
    expect(page.get_by_label("Comment", exact=True)).to_have_value("Why two?")
    page.press("Comment on app.py, line 2")
    page.keyboard.press("Enter")
    page.shows("Sent to the agent", "dialog")
    page.press("Close")
    page.finishes("Mended")
    assert "On app.py, line 2:\n>     return 2\n\nWhy two?" in web.model.requests[2].prompts
    return page


def test_changes_are_reviewed_by_file_and_a_comment_reaches_the_agent(web, dsh):
    review_and_comment(web, dsh)


@pytest.mark.slow
def test_a_pass_in_firefox(web_in_firefox, dsh):
    page = review_and_comment(web_in_firefox, dsh)
    page.press("Copy")
    page.shows("Copied", ".code")
    page.press("Undo")
    page.press("Yes", "dialog")
    page.shows("Mended", ".assistant.undone")
    page.press("Seams")
    page.shows("in a sandbox", ".verdict")


def test_a_running_turn_is_reviewed_outside_a_repository(web):
    page = web.start([call("bash", command=f"echo text > made; echo Ready; {WAIT}")]).tab()
    page.send("Go")
    page.shows("Ready", ".output")
    page.press("Changes")
    page.shows("Turn 1, until now", "dialog")
    page.shows("text", ".line.added")
    page.press("Uncommitted")
    page.shows("need git and a repository", "dialog")


@pytest.mark.parametrize(
    "sandboxed_world", ["default", pytest.param("ssh", marks=pytest.mark.slow)], indirect=True
)
def test_output_is_live_and_coloured_and_outlasts_its_command(web, sandboxed_world):
    world = sandboxed_world()
    flood = f"yes 0123456789 | head -c 50000000; echo; echo Flooded; {WAIT}; echo Last words"
    coloured = r"printf '1%%\r100%%\n\033[31mred\033[0m <b>\n'; sleep 600"
    script = [call("bash", command=flood, run_in_background=True), call("bash", command=coloured)]
    page = web.start([*script, "Noted"], world=world).tab()
    page.send("Go")
    output = page.locator(".call:last-of-type .output")
    expect(output).to_be_visible()
    page.press("Stop")
    page.finishes("Stopped.")
    page.reload()
    page.locator(".call.stopped summary").click()
    expect(output).to_have_text("100%\nred <b>")
    expect(output.locator("span", has_text="red")).to_have_css("color", "rgb(187, 43, 43)")
    page.get_by_text("Jobs · 1 running").click()
    page.press("Output")
    page.shows("Flooded", "dialog .output")
    (world.workspace / "go").touch()
    page.shows("Last words", "dialog .output")
    page.shows("Only the end is shown", "dialog .output")
    assert len(page.locator("dialog .output").text_content()) < 50_000


def test_a_job_that_listens_is_asked_about_and_gets_a_link(web):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = call(
        "bash", command=f"python3 -m http.server -b 127.0.0.1 {port}", run_in_background=True
    )
    page = web.start([serve, "Serving"]).tab()
    page.send("Go")
    page.shows(f"listens on port {port}", ".prompt")
    page.shows("waiting", "#sessions .state")
    page.press("Allow once")
    address = page.get_by_role("link", name=f"Open port {port}").get_attribute("href")
    page.shows(address, ".remark a")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as answer:
        assert answer.status == 200
    page.get_by_text("Jobs · 1 running").click()
    page.press("Kill")
    expect(page.locator("#ports")).to_be_empty()


def test_a_programs_calls_are_inside_its_card(web):
    code = (
        "await tools.write(file_path='a', content='x')\n"
        "await asyncio.gather(tools.read(file_path='gone'), return_exceptions=True)\n"
        f"print(await tools.bash(command='echo Ready; {WAIT}'))"
    )
    page = web.start([call("run_code", code=code), "Done"], "--profile", "full").tab()
    page.send("Go")
    page.shows("Ready", ".inner .call.running .output")
    expect(page.locator(".inner strong")).to_have_text(["write", "read", "bash"])
    (web.dsh.workspace / "go").touch()
    page.finishes("Done")
    page.shows("3 calls, 1 failed", "#transcript > .batch > .call > summary")
    expect(page.locator(".inner")).to_be_hidden()
