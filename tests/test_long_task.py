"""One task that outlasts its model's window and its process, through the real command."""

import json
import re
import secrets
from hashlib import sha256
from itertools import count
from subprocess import DEVNULL

import pytest

from dsh_testing.model_server import ROUTES, ModelServer, call

CHECK = 'grep -q new 49.txt && test "$(sha256sum < answer)" = "$(cat expected)"'
SETTINGS = {
    "model": ROUTES["openai"],
    "compaction.window": 12_000,
    "session-query.use": "session-query-sqlite",
    "recall.use": "tool-session-search",
    "code-runner.use": "code-python",
    "tool-code.use": "tool-code",
    "rules.deny": ["edit(17.txt)"],
}
EDIT_ALL = """
edits = (tools.edit(file_path=f"{n}.txt", old_string="old", new_string="new") for n in range(50))
results = await asyncio.gather(*edits, return_exceptions=True)
print(*(f"{n} {each.code}" for n, each in enumerate(results) if isinstance(each, ToolError)))
"""


class Model:
    """It plays `plan`, which yields each reply and is sent the request that follows it."""

    def __init__(self):
        self.summaries = 0
        self.pages = count()
        self._plan = self.plan()
        next(self._plan)

    def __call__(self, seen):
        if "replaced by your summary" in seen.prompts[-1]:
            self.summaries += 1
            return "I read many pages."
        assert CHECK in seen.text, "the goal has left the model's view"
        return self._plan.send(seen)

    def plan(self):
        yield
        yield call("bash", command="cat ticket; rm ticket")
        yield from self.read_until_compacted(1)
        seen = yield "That should do it."
        assert "The goal is not met (exit 1)" in seen.prompts[-1]
        seen = yield call("bash", command="touch waiting; sleep 600")
        assert "unknown" in seen.last_result
        yield from self.read_until_compacted(2)
        yield from self.build()
        yield from self.recall()
        yield "The goal is reached."

    def read_until_compacted(self, times):
        while self.summaries < times:
            page = next(self.pages)
            assert page < 20, "nothing was compacted"
            yield call("bash", command=f"echo page {page}").saying(f"Page {page} is dull. " * 400)

    def build(self):
        seen = yield call("run_code", code=EDIT_ALL)
        assert seen.last_result == "17 DENIED"

    def recall(self):
        seen = yield call("session_search", query="release code")
        assert seen.last_result.startswith("[this session, result, ")
        code = re.search(r"The release code is (\w+)", seen.last_result)[1]
        assert seen.text.count(code) == 1, "it was still in view"
        yield call("write", file_path="answer", content=code)


def flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


@pytest.mark.only_on("linux")
def test_a_goal_is_reached_through_two_compactions_and_a_kill(dsh, collector):
    settings = flags(SETTINGS | {"tracing.endpoint": collector.url})
    for number in range(50):
        (dsh.workspace / f"{number}.txt").write_text("old\n")
    code = secrets.token_hex(8)
    (dsh.workspace / "ticket").write_text(f"The release code is {code}\n")
    (dsh.workspace / "expected").write_text(f"{sha256(code.encode()).hexdigest()}  -")
    with ModelServer(Model()) as server:
        first = dsh.start(
            "run", "Ship it", "--until", CHECK, *settings, server=server, stderr=DEVNULL
        )
        dsh.wait_until(lambda: (dsh.workspace / "waiting").exists() or first.poll() is not None)
        assert first.poll() is None, dsh.events("turn/end")
        dsh.wait_until(lambda: len(collector.named("chat")) == len(server.requests))
        first.kill()
        first.wait()
        done = dsh("run", "--continue", *settings, server=server)
    assert done.stdout == "The goal is reached.\n"
    assert (dsh.workspace / "answer").read_text() == code
    story = ("goal/set", "goal/check", "compaction/end", "turn/end")
    assert [each["type"] for each in dsh.events() if each["type"] in story] == [
        *("goal/set", "compaction/end", "goal/check", "turn/end"),
        *("goal/set", "compaction/end", "goal/check", "turn/end"),
    ]
    assert [each["passed"] for each in dsh.events("goal/check")] == [False, True]
    assert [end["reason"]["kind"] for end in dsh.events("turn/end")] == ["interrupted", "completed"]
    assert [file.name for file in dsh.workspace.glob("*.txt") if "old" in file.read_text()] == [
        "17.txt"
    ]

    assert "edit: 42.txt old new" in dsh("sessions", "search", "42.txt new").stdout

    outline = collector.outline()
    assert [line for line in outline if not line.startswith(" ")] == ["invoke_agent dsh"] * 2
    program = outline.index("  execute_tool run_code")
    assert outline[program + 1 : program + 51] == ["    execute_tool edit"] * 50
    assert "  execute_tool session_search" in outline[program + 51 :]
    assert [span.attributes.get("error.type") for span in collector.named("execute_tool edit")] == [
        "DENIED" if number == 17 else None for number in range(50)
    ]
    purposes = [span.attributes.get("dsh.purpose") for span in collector.named("chat")]
    assert (len(purposes), purposes.count("compaction")) == (len(server.requests), 2)
    assert not any(code.encode() in body for _, body in collector.requests)
