import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_fs_sandbox import fs_sandbox
from dsh_kernel import Mount
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_spill import Spill, folded
from dsh_spill_files import spill_files
from dsh_spill_files._excerpt import excerpt
from dsh_subprocess import Collected
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.spill import SpillSuite
from dsh_tools import POST_EXECUTE, ToolArgs, ToolResult, Tools

SPILL = Mount("spill", spill_files)


@pytest.fixture
async def b(bench, tmp_path):
    (tmp_path / "ws").mkdir()
    policy = PolicyConfig(mode="read-only", deny_read=[str(tmp_path / "secret")])
    world = (
        Mount("fs", fs_sandbox),
        Mount("subprocess", subprocess_local),
        Mount("sandbox", sandbox_local),
        Mount("sandbox-policy", sandbox_policy, policy),
    )
    async with bench(*world, SPILL, cwd=tmp_path / "ws") as opened:
        yield opened


class TestConformance(SpillSuite):
    @pytest.fixture
    def agent(self, b):
        return b.agent


async def rows(_: ToolArgs) -> str:
    """Give many rows."""
    return "\n".join(f"row {n}" for n in range(9000))


async def test_any_tools_output_is_saved_but_not_what_a_hook_withheld(b, tmp_path):
    async def withhold(outcome, rest):
        return ToolResult("withheld")

    with b.scope.get(Tools).offer(rows):
        (path,) = re.findall(r"full output: (.*)\]", (await b.call("rows")).text)
        with b.agent.events.around(POST_EXECUTE, withhold):
            assert (await b.call("rows")).text == "withheld"
    saved = tmp_path / path
    assert [*saved.parent.glob("output-*")] == [saved]


async def test_with_no_files_it_is_still_cut_and_says_so(bench):
    async with bench(SPILL) as b:
        with b.scope.get(Tools).offer(rows):
            text = (await b.call("rows")).text
    assert text.endswith("row 8999\n[output truncated; full output: (unavailable)]")


async def test_a_link_in_a_spills_place_shows_nothing_that_is_denied(b, tmp_path):
    (tmp_path / "secret").write_text("hunter2 " * 10)
    (link := tmp_path / "ws/output.log").symlink_to(tmp_path / "secret")
    stream = Collected("head", 50, "tail", 58, str(link))
    (shown,) = await b.scope.get(Spill).fit_streams(b.agent.session, [stream])
    assert shown.text.startswith("head\n[... 50 bytes omitted ...]\ntail\n")


@pytest.mark.parametrize(
    "failure",
    [
        "tests/test_a.py::test_b FAILED",
        "--- FAIL: TestOrders (0.00s)",
        "not ok 1500 - status is ok",
        "  ✖ returns ok",
        "test_login[PASS] FAILED",
        "error[E0425]: cannot find value",
        "src/a.ts(3,1): error TS2304: Cannot find name",
        "thread 'main' panicked at src/lib.rs:2:5:",
        "java.lang.NullPointerException",
    ],
)
def test_a_failure_is_kept_with_its_neighbours_among_lines_that_only_sound_like_one(failure):
    others = ["✓ gives an Error", "warning: item", "# Subtest: TypeError", "=== RUN TestError"]
    lines = [f"{others[n % 4]} {n}" for n in range(3000)]
    lines[1500:1500] = ["the cause", failure, "the detail"]
    shown = excerpt(list(folded(lines)), 2000, numbered=True)
    assert f"the cause\n{failure}\nthe detail\n" in shown


@given(
    st.lists(
        st.tuples(st.sampled_from(["ok", "FAILED", "é" * 3000, ""]), st.integers(1, 60)), min_size=1
    ),
    st.integers(1000, 10_000),
)
def test_an_excerpt_keeps_its_budget_and_accounts_for_every_line(runs, budget):
    lines = [text for text, times in runs for _ in range(times)]
    lines = [f"{number} {text}" for number, text in enumerate(lines, 1)]
    shown, numbers = excerpt(list(folded(lines)), budget, numbered=True), []
    for line in shown.split("\n"):
        first, last = re.match(r"(?:\[\.\.\. lines )?(\d+)(?:-(\d+))?", line).groups()
        numbers += range(int(first), int(last or first) + 1)
    assert numbers == list(range(1, len(lines) + 1))
    assert len(shown.encode()) <= budget
