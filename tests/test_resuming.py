"""What a stored session keeps, and where it may go on."""

import json

import anyio
import pytest

from dsh_kernel import DshError
from dsh_testing.model_server import ModelServer, call, say

pytestmark = pytest.mark.only_on("linux")


def resumed(dsh, *arguments, script=("Fine",), **options):
    with ModelServer(list(script)) as server:
        done = dsh("run", "Go on", *arguments, server=server, **options)
    return done.stderr, server.requests


@pytest.mark.parametrize("way", ["session/close", "shutdown", "hang up"])
def test_a_queued_prompt_outlives_an_sdk_client(dsh, way):
    with ModelServer([say("Thinking").stalled()]) as server:
        process = dsh.start("sdk", server=server, stdin=-1)

        def ask(key, method, **params):
            request = {"jsonrpc": "2.0", "id": key, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            reply = next(m for m in map(json.loads, process.stdout) if m.get("id") == key)
            assert "error" not in reply

        ask(1, "initialize", cwd=str(dsh.workspace), provider="openai", model="m")
        for key, text in enumerate(["Begin", "Use tabs"], 2):
            ask(
                key, "session/prompt", sessionId="s", contentBlocks=[{"type": "text", "text": text}]
            )
            dsh.wait_until(lambda: server.requests)
        if way != "hang up":
            ask(4, way, **({"sessionId": "s"} if "/" in way else {}))
        process.communicate(timeout=60)
    _, requests = resumed(dsh, "--resume", "s", script=["One", "Two"])
    assert [p for p in requests[-1].prompts if len(p) < 20] == ["Begin", "Use tabs", "Go on"]


@pytest.mark.parametrize("closes", [True, False])
async def test_what_steered_a_cancelled_task_is_kept_only_for_a_resume(served, closes):
    async with served([say("Thinking").stalled(), "Fine"], "openai") as (harness, server):
        async with harness.agent() as agent:
            async with agent.stream("Begin"):
                while not server.requests:  # noqa: ASYNC110
                    await anyio.sleep(0.01)
                agent.steer("Use tabs")
            if not closes:
                await agent.run("Next")
        if closes:
            async with harness.agent(resume=agent.session_id) as again:
                await again.run("Next")
    assert ("Use tabs" in server.requests[-1].prompts) == closes


@pytest.mark.parametrize("store", ["jsonl", pytest.param("sqlite", marks=pytest.mark.slow)])
def test_a_session_whose_workspace_moved_is_read_refused_and_then_moved(dsh, store):
    kept = ("--set", f"session-persistence.use=session-persistence-{store}")
    resumed(dsh, *kept, script=[call("bash", command="echo one >a"), "Wrote it"])
    old, dsh.workspace = dsh.workspace, dsh.workspace.rename(dsh.workspace.with_name("renamed"))
    [session] = [each["id"] for each in json.loads(dsh("sessions", "list", "--json", *kept).stdout)]
    assert "Wrote it" in dsh("sessions", "show", session, *kept).stdout
    said, requests = resumed(dsh, "--resume", session, *kept, expect=2)
    assert ("--cwd" in said, str(old) in said, requests) == (True, True, [])
    if store == "sqlite":
        old.symlink_to(dsh.workspace)
    resumed(dsh, "--resume", session, "--cwd", ".", *kept)
    script = [call("bash", command="echo two >>a"), "Done"]
    _, requests = resumed(dsh, "--continue", *kept, script=script)
    assert f"moved from {old} to {dsh.workspace}" in requests[0].text
    assert "Wrote it" in requests[0].text
    assert (dsh.workspace / "a").read_text() == "one\ntwo\n"
    if store == "jsonl":
        undone = dsh("undo", session, "--turn", "1", "--yes", *kept)
        assert "before the workspace moved" in undone.stdout + undone.stderr


def test_with_no_sandbox_a_moved_session_fails_at_its_first_call(dsh):
    resumed(dsh, "--profile", "local")
    old, dsh.workspace = dsh.workspace, dsh.workspace.rename(dsh.workspace.with_name("renamed"))
    script = [call("write", file_path="a", content="x"), "Done"]
    said, _ = resumed(dsh, "--resume", dsh.log().stem, "--profile=local", script=script, expect=1)
    assert "--cwd" in said
    assert not old.exists()


@pytest.mark.slow
def test_cwd_does_not_move_a_session_whose_workspace_is_there(dsh, tmp_path):
    resumed(dsh)
    script = [call("bash", command="touch here"), "Done"]
    said, _ = resumed(dsh, "--resume", dsh.log().stem, "--cwd", tmp_path, script=script)
    assert "stays in" in said
    assert (dsh.workspace / "here").exists()


async def test_another_workspaces_session_is_bound_by_this_harness(served, tmp_path):
    u1, u2 = (tmp_path.resolve() / "users" / name for name in ("u1", "u2"))
    for each in (u1, u2):
        each.mkdir(parents=True)
        (each / "key").write_text("hunter2")
    async with served(["Fine"], "openai", cwd=u2, profile="default") as (harness, _):
        theirs = (await harness.run("Begin")).session_id

    def in_u1(*hidden):
        script = [call("bash", command=f"cat key {u1}/key; pwd"), "Done"]
        settings = {"sandbox-policy.deny_read": list(hidden)}
        return served(script, "openai", cwd=u1, profile="default", set=settings)

    for hidden in (str(u2), "../u2", ".."):
        async with in_u1(hidden) as (harness, _):
            with pytest.raises(DshError, match="deny_read hides"):
                await harness.start_agent(resume=theirs, permission="danger-full-access")
    async with in_u1("key") as (harness, server):
        with pytest.raises(DshError, match="belongs to"):
            await harness.start_agent(resume=theirs, same_workspace=True)
        async with harness.agent(resume=theirs) as agent:
            await agent.run("Read")
    assert str(u2) in server.requests[-1].last_result
    assert "hunter2" not in server.requests[-1].last_result
