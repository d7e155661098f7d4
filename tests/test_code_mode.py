"""`run_code` through the real command, under bubblewrap here and over SSH."""

import json
import sys
from pathlib import Path

import pytest

from dsh_cli import SHIPPED_PROFILES
from dsh_testing.model_server import ModelServer, call

from .toolchains import PackageServer

pytestmark = pytest.mark.only_on("linux")
ssh_is_slow = pytest.mark.parametrize(
    "sandboxed_world", ["default", pytest.param("ssh", marks=pytest.mark.slow)], indirect=True
)

STUB_MCP = Path(__file__).parents[1] / "packages/mcp/dsh-mcp/tests/stub_server.py"
CODE = ("--set", "code-runner.use=code-python", "--set", "tool-code.use=tool-code")
EDIT_ALL = """
import glob
files = sorted(glob.glob("*.txt"))
edits = [tools.edit(file_path=name, old_string="old", new_string="new") for name in files]
results = await asyncio.gather(*edits, return_exceptions=True)
print(sum(isinstance(each, str) for each in results), "edited")
for name, each in zip(files, results):
    if isinstance(each, ToolError):
        print(name, each.code, each)
"""
TRYING = """
async def attempt(pending):
    try:
        print("ran:", (await pending)[:40])
    except ToolError as error:
        print(error.code)
"""


def program(code):
    return call("run_code", code=code)


def run(dsh, script, *options, **more):
    with ModelServer([*script, "Done."]) as server:
        done = dsh("run", "Go", *CODE, *options, server=server, **more)
    return server.requests, done


@ssh_is_slow
def test_fifty_edits_cost_one_step_and_a_rule_stops_one(dsh, sandboxed_world):
    world = sandboxed_world()
    files = [world.workspace / f"{number:02}.txt" for number in range(50)]
    for file in files:
        file.write_text(f"old secret-{file.stem}\n")
    rules = '--set=rules.deny=["edit(17.txt)", "bash(git push *)"]'
    (_, last), done = run(dsh, [program(EDIT_ALL)], rules, world=world)
    assert last.results[0].startswith("49 edited\n17.txt DENIED edit: the user's rule edit(17.txt)")
    assert [file.name for file in files if "old" in file.read_text()] == ["17.txt"]
    assert "secret-" not in last.text
    (outer,) = (each["seq"] for each in dsh.events() if each["type"] == "tool/call")
    assert [each["parent"] for each in dsh.events("tool/inner-result")] == [outer] * 50
    assert "\n    > edit 49.txt\n" in done.stderr
    shown = dsh("sessions", "export", dsh.log().stem).stdout
    assert (shown.count("Inner call to edit"), shown.count("Error from the inner call")) == (50, 1)
    dsh("undo", "--yes", world=world)
    assert all("old" in file.read_text() for file in files)


@ssh_is_slow
def test_a_program_is_confined_as_a_command_is(dsh, sandboxed_world):
    world = sandboxed_world(lambda _: {"MY_API_KEY": "hunter2", "PLAIN": "shown"})
    (world.home / ".netrc").write_text("hunter2")
    (world.workspace / "uv.lock").write_text("pinned")
    with PackageServer("127.0.0.2") as allowed, PackageServer("127.0.0.2") as other:
        urls = [site.publish("/page", "hello") for site in (allowed, other)]
        code = f"""
import os, urllib.request
print(os.environ.get("MY_API_KEY"), os.environ["PLAIN"])
os.system("cat ~/.netrc 2>/dev/null")
for url in {urls}:
    try: print(urllib.request.urlopen(url).read())
    except OSError as error: print(error.code)
open("uv.lock", "w")
"""
        options = "--allow-host", allowed.authority, '--set=sandbox-policy.deny_write=["uv.lock"]'
        (_, last), _ = run(dsh, [program(code)], *options, world=world)
    assert last.results[0].startswith("None shown\nb'hello'\n403\nTraceback")
    assert "[sandbox: it may have refused" in last.results[0]
    assert f"--allow-host {other.authority}" in last.results[0]
    assert (other.requests, (world.workspace / "uv.lock").read_text()) == ([], "pinned")


def test_hooks_rules_approval_and_the_reading_policy_bind_inner_calls(dsh, tmp_path):
    (dsh.workspace / "kept").write_text("mine")
    hook = {"type": "command", "command": "! grep -q forbidden || exit 2"}
    hooks = {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}}
    (file := tmp_path / "hooks.json").write_text(json.dumps(hooks))
    code = f"""{TRYING}
await attempt(tools.bash(command="touch for" "bidden"))
await attempt(tools.bash(command="rm kept"))
await attempt(tools.bash(command="rm -f kept", sandbox_permissions="workspace-write"))
await attempt(tools.bash(command="ls", sandbox_grants=["write:/usr"], justification="Why not"))
await attempt(tools.write(file_path="kept", content="lost"))
print(len(await tools.bash(command="seq 10000")))
"""
    options = f"--set=hooks-claude-code.file={file}", '--set=rules.ask=["bash(rm *)"]'
    (*_, last), _ = run(dsh, [program(code), program("open('forbidden', 'w')")], *options)
    assert "hook" in last.results[1]
    unasked = ["APPROVAL_UNAVAILABLE"] * 3
    assert last.results[0].split() == ["DENIED", *unasked, "FS_NOT_OBSERVED", "48893"]
    assert [(each.name, each.read_text()) for each in dsh.workspace.iterdir()] == [("kept", "mine")]


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["bash", "bash(python3 *)", "run_code"])
def test_a_rule_can_deny_programs(dsh, rule):
    (_, last), _ = run(dsh, [program("open('made', 'w')")], f'--set=rules.deny=["{rule}"]')
    assert f"the user's rule {rule} denies this" in last.results[0]
    assert not (dsh.workspace / "made").exists()


@pytest.mark.parametrize("profile", ["full", pytest.param("local", marks=pytest.mark.slow)])
def test_in_plan_mode_a_program_can_only_look(dsh, profile):
    (dsh.workspace / "note").write_text("")
    code = f"""{TRYING}
await attempt(tools.glob(pattern="n*"))
await attempt(tools.write(file_path="made", content=""))
open("made", "w")
"""
    (_, last), _ = run(dsh, [program(code)], "--plan", "--profile", profile)
    expected = "ran: note\nDENIED\nTraceback" if profile == "full" else "no sandbox would keep"
    assert expected in last.results[0]
    assert not (dsh.workspace / "made").exists()


@pytest.mark.slow
def test_a_program_fans_out_to_subagents_and_calls_a_server(dsh, tmp_path):
    listed = {"tools": [{"name": "reply", "inputSchema": {"type": "object"}}]}
    (settings := tmp_path / "stub.json").write_text(json.dumps(listed))
    (profile := tmp_path / "profile.toml").write_text(
        f'extends = ["default", "{SHIPPED_PROFILES}/bundles/code.toml"]\n'
        'tool-subagent.tool_filter.deny = ["write"]\n'
        f'[my-stub]\nuse = "mcp"\ncommand = "{sys.executable}"\nargs = ["{STUB_MCP}", "{settings}"]'
    )
    code = """
asked = (tools.subagent(description="Look", prompt=f"Part {n}") for n in range(10))
print([answer.split()[0] for answer in await asyncio.gather(*asked)].count("UNKNOWN_TOOL"))
print(await tools["mcp__my-stub__reply"](content=[{"type": "text", "text": "served"}]))
"""
    # No child can finish until eight run, which is as many as a tree may have.
    child = f"""{TRYING}
import glob, os, time
open(os.urandom(4).hex() + ".here", "w")
while len(glob.glob("*.here")) < 8: time.sleep(0.05)
await attempt(tools.write(file_path="made", content=""))
"""

    def model(seen):
        is_child = any(prompt.startswith("Part ") for prompt in seen.prompts)
        return seen.last_result if seen.results else program(child if is_child else code)

    with ModelServer(model) as server:
        done = dsh("run", "Go", "--profile", profile, server=server)
    assert done.stdout == "10\nserved\n"


@ssh_is_slow
def test_after_a_kill_no_call_is_run_again(dsh, sandboxed_world):
    world = sandboxed_world()
    code = """
await tools.bash(command="echo first >> trail")
await tools.bash(command="echo second >> trail; sleep 600")
"""
    trail = world.workspace / "trail"
    with ModelServer([program(code), "Resumed."]) as server:
        process = dsh.start("run", "Go", *CODE, server=server, world=world)
        dsh.wait_until(lambda: trail.exists() and "second" in trail.read_text())
        process.kill()
        process.wait()
        dsh("run", "Go on", "--resume", dsh.log().stem, *CODE, server=server, world=world)
    (result,) = server.requests[-1].results
    assert "its outcome is unknown" in result
    assert trail.read_text() == "first\nsecond\n"
    codes = [each.get("error", {}).get("code") for each in dsh.events("tool/inner-result")]
    assert codes == [None, "TOOL_OUTCOME_UNKNOWN"]


@pytest.mark.slow
def test_each_bad_program_costs_one_error_and_the_next_one_runs(dsh, sandboxed_world):
    said = {
        "import signal; signal.signal(15, signal.SIG_IGN)\nwhile True: pass": "after 5 s",
        "while True: print('x' * 9999)": "Print less",
        "import os\nwhile True: os.write(4, b'junk\\n')": "the channel of its calls",
        "import subprocess; subprocess.Popen(['sleep', '600'])": "left running were ended",
        "asyncio.create_task(tools.bash(command='sleep 600'))\nawait asyncio.sleep(1)": "Await",
        "print(await tools.bash(command='echo fine'))": "fine",
    }
    options = "--set=tool-code.timeout=5", "--set=tool-code.max_output_chars=500000"
    (*_, last), _ = run(dsh, map(program, said), *options, world=sandboxed_world())
    assert all(map(str.__contains__, last.results, said.values())), last.results
    assert [each.is_error for each in last.messages if each.role == "tool"] == [*[True] * 5, False]


def test_calls_that_a_program_drops_are_told_to_the_model(dsh):
    code = """
async def main():
    tasks = [asyncio.create_task(tools.bash(command="sleep 600")) for _ in range(3)]
    await asyncio.sleep(0)
    print("all done")
asyncio.run(main())
"""
    (_, last), _ = run(dsh, [program(code)])
    assert last.results[0] == "all done\n[3 of its 3 calls were stopped before they ended]"


@pytest.mark.slow
def test_a_log_with_a_program_replays(dsh):
    code = "await tools.write(file_path='made', content='x')\nprint(await tools.bash(command='ls'))"
    run(dsh, [program(code)])
    (dsh.workspace / "made").unlink()
    dsh("run", "Go", *CODE, "--model", f"replay/{dsh.log()}")
    assert (dsh.workspace / "made").read_text() == "x"


@pytest.mark.slow
def test_the_chat_shows_inner_calls_and_asks_about_them(dsh, chat):
    code = "print(await tools.write(file_path='made', content='x') and 'printed' + ' this')"
    rules = '--set=rules.ask=["run_code", "edit(made)"]'
    with ModelServer([program(f"import os\n{code}"), "All done."]) as server:
        terminal = chat("chat", "Go", *CODE, rules, server=server, until="The rule run_code asks")
        terminal.expect(" print(await tools.write")
        assert "\\n" not in terminal.text
        terminal.send("y")
        terminal.expect("The rule edit(made) asks")
        terminal.send("y")
        terminal.expect("  ● write made", "printed this", "All done.")
    assert (dsh.workspace / "made").read_text() == "x"
