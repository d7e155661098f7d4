import pytest

from dsh_bash_local import bash_local
from dsh_kernel import DshError, Mount
from dsh_llm import LlmError
from dsh_subprocess_local import subprocess_local
from dsh_tool_bash import tool_bash
from dsh_tool_ralph import RalphConfig, tool_ralph

SHELL = (Mount("subprocess", subprocess_local), Mount("shell", bash_local))


def ralph(**settings):
    return Mount("ralph", tool_ralph, RalphConfig(**settings))


def report(status, summary="worked", **fields):
    usual = {
        "evidence": ["tests pass"] if status == "complete" else [],
        "nextSteps": ["more"] if status == "continue" else [],
        "blocker": "no password" if status == "blocked" else "",
    }
    return [("structured_output", {"status": status, "summary": summary, **usual, **fields})]


async def play(f, *replies, **arguments):
    """What the parent is told, and the first prompt of each round."""
    f.scripts["root"].extend([[("ralph", {"objective": "Fix {it}", **arguments})], "done"])
    await f.bench.say("root", *replies)
    return f.requests["root"][-1].messages[-1].text, [p for p in f.requests if p != "root"]


async def test_each_round_sees_the_objective_and_the_last_report_only(family):
    async with family(ralph()) as f:
        reports = (report("continue", "ALPHA"), report("continue", "BETA"), report("complete"))
        told, prompts = await play(f, *reports)
        assert told.startswith("Outcome: complete, in round 3.")
        assert all("Fix {it}" in prompt for prompt in prompts)
        assert "BETA" in f.heard(prompts[2])
        assert "ALPHA" not in f.heard(prompts[2])


@pytest.mark.parametrize(
    ("status", "outcome"), [("blocked", "blocked, in round 1"), ("continue", "budget-limited")]
)
async def test_other_outcomes(family, status, outcome):
    async with family(ralph()) as f:
        told, _ = await play(f, report(status), report(status), maxRounds=2)
        assert told.startswith(f"Outcome: {outcome}")


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (report("continue", nextSteps=[" "]), "continue needs nextSteps"),
        (report("complete", evidence=[]), "complete needs evidence"),
        (report("complete", nextSteps=["x"]), "no nextSteps"),
        (report("blocked", blocker=""), "needs a blocker"),
        (report("continue", blocker="x"), "only blocked"),
        (report("continue", ""), "summary is empty"),
        (report("continue", "x" * 16_384), "over 16384"),
        (LlmError.of("AUTH", "The key is wrong."), "The key is wrong."),
    ],
)
async def test_a_bad_round_is_an_error_that_keeps_the_last_report(family, reply, complaint):
    async with family(ralph()) as f:
        told, _ = await play(f, report("continue", "ALPHA"), reply)
        assert told.startswith("Error: round 2 failed")
        assert complaint in told
        assert "ALPHA" in told


async def test_complete_counts_only_if_the_verifier_agrees(family):
    async with family(*SHELL, Mount("bash", tool_bash), ralph(verifier="cat proof")) as f:
        prove = [("bash", {"command": "touch proof", "description": "Prove it"})]
        told, prompts = await play(f, report("complete"), prove, report("complete"))
        assert told.startswith("Outcome: complete, in round 2.")
        assert "The verifier disagrees. It printed:\ncat: proof" in prompts[1]
        assert "[exit 1]" in prompts[1]


async def test_a_verifier_that_hangs_disagrees(family):
    async with family(*SHELL, ralph(verifier="sleep 60", verifier_timeout=0.1)) as f:
        told, _ = await play(f, report("complete"), maxRounds=1)
        assert told.startswith("Outcome: budget-limited")
        assert "[timed out]" in told


@pytest.mark.parametrize(
    ("settings", "arguments", "complaint"),
    [
        ({"provider": "fork"}, {}, "needs fresh children"),
        ({"max_rounds": 3}, {"maxRounds": 4}, "at most 3"),
        ({}, {"objective": " "}, "invalid arguments"),
    ],
)
async def test_refusals(family, settings, arguments, complaint):
    async with family(ralph(**settings)) as f:
        told, prompts = await play(f, **arguments)
        assert complaint in told
        assert not prompts


async def test_a_verifier_needs_a_shell(family):
    with pytest.raises(DshError, match="needs a shell"):
        async with family(ralph(verifier="true")):
            pass
