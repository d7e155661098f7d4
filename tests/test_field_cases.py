"""Faults that users of other agents reported, where no seam's own tests meet the whole of one."""

import pytest

from dsh_testing.model_server import ModelServer, call, think


async def test_each_command_gets_a_fresh_shell_and_a_real_exit_code(served, dsh):
    codes = {"cat <<E\nx\n  E": 0, 'echo "a': 2, "set -eu; false": 1, "PS1=": 0, "exit 3": 3}
    script = [call("bash", command=each) for text in codes for each in (text, "echo ok")]
    async with served([*script, "Done"], "openai", profile="default") as (harness, server):
        await harness.run("Go")
    facts = [result["meta"] for result in dsh.events("tool/result")]
    assert [each["exitCode"] for each in facts[::2]] == list(codes.values())
    assert list(server.requests[-1].results[1::2]) == ["ok"] * 5


async def test_a_spill_that_fails_is_only_a_note(served):
    # A file in the directory's place stops even root.
    command = (
        'rm -r "$TMPDIR"; touch "$TMPDIR"; seq 100000; echo END; rm "$TMPDIR"; mkdir "$TMPDIR"'
    )
    async with served([call("bash", command=command), "Done"], "openai") as (harness, server):
        await harness.run("Go")
    result = server.requests[-1].last_result
    assert result.startswith("1\n2\n")
    assert result.endswith("END\n[output truncated; full output: (unavailable)]")


@pytest.mark.slow
def test_a_long_wait_is_shown(dsh):
    with ModelServer([think("Hm").stalled(keep_alive=0.1)]) as server:
        process = dsh.start("run", "Go", server=server)
        assert any("still waiting for the model" in line for line in process.stderr)


@pytest.mark.only_on("linux")
async def test_the_write_tool_guards_git_where_landlock_cannot(served, dsh):
    (hooks := dsh.workspace / ".git/hooks").mkdir(parents=True)
    script = [call("write", file_path=".git/hooks/probe", content="inert"), "Done"]
    settings = {"sandbox.backend": "landlock"}
    async with served(script, "openai", profile="default", set=settings) as (harness, server):
        await harness.run("Go")
    assert "read-only" in server.requests[-1].last_result
    assert list(hooks.iterdir()) == []
