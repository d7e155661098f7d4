import json
from pathlib import Path

import pytest

from dsh_llm import Failure, Image, ImageRef, Message, Source, Text, ToolCall, Usage
from dsh_session import (
    AssistantAttempt,
    AssistantMessage,
    SessionEvent,
    SessionHeader,
    StoredLog,
    ToolReturned,
    TurnEnded,
    TurnReason,
    TurnStarted,
    UsageCharged,
    UserMessage,
)
from dsh_session_export import read_logs, to_atif, to_jsonl
from dsh_subagent import Child, SubagentEnded, SubagentStarted

SAMPLES = Path(__file__).parents[4] / "tests/logs"
USAGE = Usage(
    input_tokens=10, output_tokens=5, cache_read_tokens=100, cache_write_tokens=1, cost=0.25
)


def log_of(*records, **header):
    events = [SessionEvent(seq, 1000 * seq, record) for seq, record in enumerate(records)]
    return StoredLog(SessionHeader(**{"id": "root"} | header), events)


def answer(*blocks, usage=USAGE, **more):
    source = Source(kind="model", provider="p", model="m")
    message = Message(role="assistant", content=blocks, source=source)
    return AssistantMessage(turn=1, step=1, message=message, usage=usage, **more)


def result(call, text, code=None, **meta):
    return ToolReturned.answering(call, 1, 1, (Text(text=text),), code, meta)


def started(name, provider="spawn"):
    inside = provider == "spawn"
    child = Child(id=name, provider=provider, label="Look", in_process=inside, continuable=False)
    return SubagentStarted(child=child)


def charge(purpose, provider="p"):
    return UsageCharged(purpose=purpose, provider=provider, model="m", usage=USAGE)


def atif(*arguments):
    return json.loads(to_atif(*arguments))


def sample(name, tmp_path):
    (tmp_path / "log.jsonl").write_bytes((SAMPLES / f"format-1-{name}.jsonl").read_bytes())
    return atif(*read_logs(tmp_path).values())


def test_a_step_has_its_calls_their_results_and_its_tokens():
    calls = [ToolCall(id="c", name="bash", arguments=text) for text in ('{"a": 1}', "[1", "")]
    results = [result(calls[0], "one", exitCode=3), result(calls[1], "two", "INVALID_ARGS")]
    (step,) = atif(log_of(answer(Text(text="Hi"), *calls), *results))["steps"]
    assert step["metrics"] == {
        "prompt_tokens": 111,
        "completion_tokens": 5,
        "cached_tokens": 100,
        "cost_usd": 0.25,
        "extra": {"cache_creation_input_tokens": 1},
    }
    assert [(each["tool_call_id"], each["arguments"]) for each in step["tool_calls"]] == [
        ("c", {"a": 1}),
        ("c#2", {}),
        ("c#3", {}),
    ]
    assert step["tool_calls"][1]["extra"] == {"raw_arguments": "[1"}
    assert step["observation"]["results"] == [
        {"source_call_id": "c", "content": "one", "extra": {"exit_code": 3}},
        {"source_call_id": "c#2", "content": "two", "extra": {"error": "INVALID_ARGS"}},
    ]
    assert (step["message"], step["model_name"]) == ("Hi", "p/m")
    assert step["timestamp"] == "1970-01-01T00:00:00.000+00:00"


def test_failures_are_steps_and_what_they_cost_is_counted():
    failure = Failure(code="SERVER", message="Busy")
    made = atif(
        log_of(
            TurnStarted(turn=1),
            AssistantAttempt(turn=1, step=1, failure=failure, content=(Text(text="Hal"),)),
            charge("failure"),
            answer(Text(text="Wel"), usage=None, interrupted=True),
            TurnEnded(turn=1, reason=TurnReason(kind="aborted", reason="user")),
        )
    )
    assert [(step["message"], step["extra"]) for step in made["steps"]] == [
        ("A model call failed: Busy", {"turn": 1, "error": "SERVER", "delivered": "Hal"}),
        ("", {"turn": 1, "purpose": "failure"}),
        ("Wel", {"turn": 1, "interrupted": True}),
        ("Turn 1 ended: aborted. user", {"turn": 1, "ending": "aborted"}),
    ]
    assert made["final_metrics"]["total_cost_usd"] == 0.25


@pytest.mark.parametrize("usage", [None, Usage(input_tokens=1)])
def test_a_cost_that_is_partly_unknown_is_left_out(usage):
    assert "total_cost_usd" not in atif(log_of(answer(), answer(usage=usage)))["final_metrics"]


def test_every_token_of_a_family_is_in_one_step():
    call, bill = ToolCall(id="c", name="subagent", arguments="{}"), charge("subagent")
    root = log_of(
        *(answer(call), started("child"), bill, bill, result(call, "Seen", childId="child")),
        *(started("other", "codex"), charge("subagent", "codex")),
        *(SubagentEnded(child_id="other", stop_reason="completed"), started("deleted")),
    )
    child = log_of(answer(), started("grandchild"), bill, id="child")
    made = atif(root, [log_of(answer(), id="grandchild"), log_of(id="stranger"), child, root])

    def tokens(each):
        own = sum(step.get("metrics", {}).get("prompt_tokens", 0) for step in each["steps"])
        return own + sum(map(tokens, each.get("subagent_trajectories", [])))

    assert tokens(made) == made["final_metrics"]["total_prompt_tokens"] == 444
    assert made["final_metrics"]["total_cost_usd"] == 1
    embedded = [(c["trajectory_id"], c["agent"]["name"]) for c in made["subagent_trajectories"]]
    assert embedded == [("child", "dsh"), ("other", "codex"), ("deleted", "dsh")]
    results = [step["observation"]["results"][0] for step in made["steps"]]
    assert [
        (each.get("source_call_id"), each["subagent_trajectory_ref"][0]["trajectory_id"])
        for each in results
    ] == [("c", "child"), (None, "other"), (None, "deleted")]


def test_what_a_fork_copied_is_marked_and_not_paid_for_again():
    copied = [answer(), started("theirs"), charge("compaction")]
    made = atif(log_of(*copied, answer(), seed_length=3, parent_session="source", origin="fork"))
    marks = [(step.get("is_copied_context"), "metrics" in step) for step in made["steps"]]
    assert marks == [(True, False), (None, True)]
    assert made["final_metrics"]["total_prompt_tokens"] == 111
    assert made["extra"] == {"parent_session": "source", "origin": "fork"}
    assert "subagent_trajectories" not in made


def test_an_image_is_a_path_if_it_has_one():
    image = ImageRef(attachment_id="a", media_type="image/png", bytes=1, width=2, height=3)
    content = (Text(text="See"), Image(attachment=image))
    message = Message(role="user", content=content, source=Source(kind="user"))
    log = log_of(UserMessage(message=message))
    assert atif(log)["steps"][0]["message"] == "See\n[image: image/png, 2x3]"
    assert atif(log, [], {"a": "a.png"})["steps"][0]["message"] == [
        {"type": "text", "text": "See"},
        {"type": "image", "source": {"media_type": "image/png", "path": "a.png"}},
    ]


def test_a_released_log_with_a_summary_and_an_undo(tmp_path):
    made = sample("compacted", tmp_path)
    steps = made["steps"]
    assert (steps[4]["message"], steps[4]["metrics"]) == (
        "The user said hello.",
        {"prompt_tokens": 70, "completion_tokens": 6},
    )
    assert steps[5]["extra"]["context_management"] == {"type": "compaction", "boundary": "replace"}
    assert steps[5]["extra"]["replaces_steps"] == [1, 2]
    assert steps[3]["extra"]["shortened_after_step"] == 6
    assert [step["step_id"] for step in steps if "undone" in step["extra"]] == [8, 9]
    assert made["final_metrics"]["total_prompt_tokens"] == 340


def test_a_released_log_that_ends_in_a_crash(tmp_path):
    *_, working, last = sample("crashed", tmp_path)["steps"]
    assert working["reasoning_content"] == "Three commands."
    assert (len(working["tool_calls"]), len(working["observation"]["results"])) == (3, 1)
    assert last["message"] == "Turn 1 has not ended."


def test_a_programs_calls_are_steps_with_no_model_call(tmp_path):
    inner = sample("program", tmp_path)["steps"][3]
    assert (inner["llm_call_count"], inner["extra"]["inside_step"]) == (0, 3)
    assert inner["tool_calls"][0]["arguments"] == {"command": "./boil"}
    assert inner["observation"]["results"][0]["source_call_id"] == "c1.1"


def test_a_log_is_read_however_it_was_saved_or_torn(tmp_path):
    log = log_of(UserMessage(message=Message.from_user("é\u2028")))
    text = to_jsonl(log)
    for data in (
        text.encode() + '{"type":"é'.encode()[:-1],
        text.strip().encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        (tmp_path / "log.jsonl").write_bytes(data)
        assert read_logs(tmp_path) == {"root": log}
