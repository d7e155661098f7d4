import re
from itertools import pairwise
from pathlib import Path

import pytest

from dsh_fs_local import fs_local
from dsh_kernel import Mount
from dsh_output_masking import MaskingConfig, output_masking
from dsh_session import ToolReturned
from dsh_spill_files import spill_files
from dsh_subprocess_local import subprocess_local
from dsh_tools import ToolArgs, Tools, ToolTraits, tool

MASKING = Mount("masking", output_masking, MaskingConfig(keep_tokens=3000, batch_tokens=10_000))
WORLD = Mount("fs", fs_local), Mount("subprocess", subprocess_local), Mount("spill", spill_files)


class Args(ToolArgs):
    n: int


async def emit(args: Args) -> str:
    """Give some lines."""
    return "\n".join(f"call {args.n} has a line with the number {n}" for n in range(60))


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]


async def test_old_output_goes_in_rare_batches_and_can_be_read_again(bench):
    async with bench(MASKING, *WORLD) as b:
        with b.scope.get(Tools).offer(emit):
            await b.say("go", *([("emit", {"n": n})] for n in range(60)), "done")
        logged = [each.message.text for each in b.records(ToolReturned)]
        last = results(b.model.requests[-1])
        for text, original in zip(last, logged, strict=True):
            if text != original:
                first, end, path = re.search(r"lines (\d+)-(\d+) of (.*) while", text).groups()
                lines = Path(path).read_text().split("\n")
                assert "\n".join(lines[int(first) - 1 : int(end)]) == original
    breaks = sum(not now.continues(before.messages) for before, now in pairwise(b.model.requests))
    assert 2 <= breaks <= 4
    assert last[-4:] == logged[-4:]
    assert sum("masked" in text for text in last) >= 35


@pytest.mark.parametrize("how", [{"name": "skill"}, {"traits": ToolTraits(kind="delegate")}])
async def test_skills_and_answers_stay(bench, how):
    async with bench(MASKING) as b:
        with b.scope.get(Tools).register(made := tool(emit, **how)):
            await b.say("go", *([(made.spec.name, {"n": n})] for n in range(40)), "done")
    assert all(text.startswith("call") for text in results(b.model.requests[-1]))


async def test_the_last_steps_stay_however_large(bench):
    async with bench(MASKING) as b:
        with b.scope.get(Tools).offer(emit):
            await b.say("go", *[[("emit", {"n": n}) for n in range(30)]] * 3, "done")
    assert all(text.startswith("call") for text in results(b.model.requests[-1]))
