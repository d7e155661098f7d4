"""A session log as a regression test."""

import re
from pathlib import Path

import pytest

from dsh_compaction import CompactionEnded
from dsh_harness import Limits
from dsh_llm import ToolSpec
from dsh_replay import Replay
from dsh_session import SessionPersistence
from dsh_testing.model_server import ROUTES, ModelServer, call, calls, http_error
from dsh_tools import Tool, Tools, ToolTraits

CAT = call("bash", command="cat a.txt")


@pytest.fixture
def elsewhere(dsh, tmp_path):
    """A second workspace. Both hold the same a.txt."""
    other = tmp_path.resolve() / "other place"
    other.mkdir()
    for folder in (dsh.workspace, other):
        (folder / "a.txt").write_text("one\ntwo\nthree\n")
    return other


@pytest.fixture
def record(served):
    async def record(script, tasks=("go",), limits=None, **options):
        async with (
            served(script, "openai", **options) as (harness, _),
            harness.agent(limits=limits) as chat,
        ):
            for task in tasks:
                await chat.run(task)
            return Path(harness.get(SessionPersistence).location(chat.session_id))

    return record


@pytest.fixture
def play(served, elsewhere):
    async def play(log, **options):
        opening = served([], f"replay/{log}", cwd=elsewhere, **options)
        async with opening as (harness, server), harness.agent() as chat:
            replay = harness.get(Replay)
            while task := await replay.next_task(chat.agent):
                await chat.run(task)
            assert not server.requests
            play.records = [event.record for event in chat.agent.session.events]
            return replay.verdict(chat.agent)

    return play


def test_the_command_plays_every_turn_and_reports_the_first_difference(dsh, elsewhere):
    script = [CAT, "First", call("bash", command="touch ran"), "Second"]
    with ModelServer(script) as server:
        dsh("run", "--profile", "local", "one", server=server)
        dsh("run", "--profile", "local", "--continue", "two", server=server)
    replay = ("run", "--cwd", elsewhere, "--model", f"replay/{dsh.log()}")
    done = dsh(*replay)
    assert (done.stdout, "2 tool results matched" in done.stderr) == ("Second\n", True)
    assert "steps not played: 3" in dsh(*replay, "--max-steps", "1", expect=1).stderr

    (elsewhere / "ran").unlink()
    (elsewhere / "a.txt").write_text("one\n2\nthree\n")
    report = dsh(*replay, expect=1).stderr
    assert re.search(r"line \d+ \(turn 1, step 1.*\nbash .*cat a.txt.*\n- two\n\+ 2\n", report)
    assert not (elsewhere / "ran").exists()


async def test_paths_and_times_may_differ_and_calls_follow_the_workspace(
    record, play, dsh, elsewhere
):
    def read_spill(seen):
        return call(
            "read", file_path=re.search(r"/\S+output-\w+\.log", seen.last_result)[0], limit=1
        )

    def use_temp(seen):
        temp = re.search(r"TMPDIR \((\S+)\)", seen.text)[1]
        return call("write", file_path=f"{temp}/note", content="x")

    script = [
        use_temp,
        call(
            "bash",
            command='pwd; echo $TMPDIR; date "+%F %T"; echo "in 0.$RANDOM$RANDOM s"; ls $TMPDIR/n*',
        ),
        call("write", file_path=f"{dsh.workspace}/new.txt", content="x"),
        call("bash", command="seq 100000"),
        read_spill,
        call("glob", pattern="*.txt"),
        "Done",
    ]
    log = await record(script, profile="default")
    (dsh.workspace / "new.txt").unlink()
    assert await play(log, profile="default") == (6, 0, None)
    assert (elsewhere / "new.txt").exists()
    assert not (dsh.workspace / "new.txt").exists()


@pytest.mark.parametrize(("kind", "matched"), [("search", 1), ("read", 0)])
async def test_only_a_search_may_give_its_lines_in_another_order(served, kind, matched):
    async def run(script, model, text):
        async def find(_):
            return text

        spec = ToolSpec(name="find", description="", parameters={"type": "object"})
        async with served(script, model) as (harness, _), harness.agent() as chat:
            with harness.get(Tools).register(Tool(spec, find, traits=ToolTraits(kind=kind))):
                await chat.run("go")
            log = harness.get(SessionPersistence).location(chat.session_id)
            replay = harness.scope.find(Replay)
            return log, replay and replay.verdict(chat.agent)

    log, _ = await run([call("find"), "Done"], "openai", "a\nb")
    _, verdict = await run([], f"replay/{log}", "b\na")
    assert (verdict.matched, verdict.difference is None) == (matched, bool(matched))


async def test_more_can_be_ignored(record, play):
    log = await record([call("bash", command="echo pid $$"), "Done"])
    assert "- pid" in (await play(log)).difference
    assert await play(log, set={"llm-replay.ignore": [r"pid \d+"]}) == (1, 0, None)
    assert await play(log, set={"llm-replay.compare": False}) == (0, 0, None)


async def test_stopped_and_failed_turns_and_fallbacks_replay_without_a_request(record, play):
    script = [CAT, CAT, http_error(402), "Saved", http_error(402), http_error(402), CAT, "Done"]
    fallback = {"llm-fallback.model": ROUTES["anthropic"]}
    log = await record(script, tasks="abcd", limits=Limits(max_steps=2), set=fallback)
    assert await play(log, set=fallback) == (3, 0, None)


@pytest.mark.parametrize("window", [None, 8000, 6000])
async def test_a_compacted_log_replays_on_any_window(record, play, window):
    steps = iter([call("bash", command="seq 1200")] * 8 + ["Done"])

    def script(seen):
        return "A summary" if "that summary now" in seen.prompts[-1] else next(steps)

    log = await record(script, set={"llm-openai.window": 8000})
    assert b"compaction/summary" in log.read_bytes()
    assert await play(log, set={"compaction.window": window} if window else {}) == (
        8,
        0,
        None,
    )
    ended = [each.error for each in play.records if isinstance(each, CompactionEnded)]
    assert (bool(ended), any(ended)) == (bool(window), False)


async def test_subagents_play_their_own_logs(record, play, elsewhere):
    def script(seen):
        task = next(prompt for prompt in reversed(seen.prompts) if prompt in ("go", "A", "B"))
        if seen.messages[-1].role == "tool":
            return f"{task} is done"
        if task == "go":
            return calls(*(call("subagent", description=name, prompt=name) for name in "AB"))
        return CAT if task == "B" else call("bash", command="echo A")

    log = await record(script)
    children = set(log.parent.glob("*.jsonl")) - {log}
    assert await play(log) == (4, 0, None)
    (elsewhere / "a.txt").write_text("changed\n")
    difference = (await play(log)).difference
    assert any(child.name in difference for child in children)
    assert "+ changed" in difference
    for child in children:
        child.unlink()
    assert "needs its own log" in (await play(log)).difference
