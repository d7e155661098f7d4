"""What a 200-step session costs at a vendor that caches prefixes, with each way of saving.

The model is scripted, and the tools are real. They work on a copy of some of dsh's own source. The
vendor counts four bytes to a token, serves from its cache the messages that repeat the start of the
last request, and charges Anthropic's multiples of the input price.
"""

import json
import os
import random
import shutil
import tempfile
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import anyio
from typing_extensions import override

import dsh_harness
from dsh_llm import Adapter, Llm, OnDelta, Reply, Request, Text, ToolCall, Usage

SOURCE = Path(__file__).parents[2] / "packages"
STEPS = 200
CACHE_READ, CACHE_WRITE = 0.1, 1.25
SETUPS: dict[str, dict[str, object]] = {
    "Neither spill nor masking": {"spill.enabled": False, "output-masking.enabled": False},
    "Spill": {"output-masking.enabled": False},
    "Spill and masking, as shipped": {},
    "Spill, and masking in batches of 1,000 tokens": {"output-masking.batch_tokens": 1000},
}

Call = tuple[str, dict[str, object]]


def work(files: list[Path]) -> Iterator[Call]:
    """Of ten steps, four read, two search, two edit, one runs a short command and one the tests."""
    chosen = random.Random(0)
    for number in range(STEPS // 10):
        for _ in range(2):
            first, second = chosen.sample(files, 2)
            yield "grep", {"pattern": rf"\b{first.stem.strip('_')}\b", "limit": 60}
            yield "read", {"file_path": str(first)}
            yield "read", {"file_path": str(second)}
            line = max(first.read_text().splitlines(), key=len)
            yield "edit", {"file_path": str(first), "old_string": line, "new_string": f"{line} "}
        yield "bash", {"command": f"ls {first.parent}"}
        count = 1500 if number % 4 == 0 else 60
        yield "bash", {"command": f"seq -f 'tests/test_orders.py::test_case_%g PASSED' {count}"}


class Vendor(Adapter):
    def __init__(self, calls: Iterator[Call]) -> None:
        self._calls = enumerate(calls)
        self._cached: list[str] = []
        self.read = self.written = self.largest = self.misses = 0

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        parts = [request.system + "".join(tool.model_dump_json() for tool in request.tools)]
        parts += [
            m.text + "".join(call.arguments for call in m.tool_calls) for m in request.messages
        ]
        same = [
            new
            for new, _ in takewhile(lambda p: p[0] == p[1], zip(parts, self._cached, strict=False))
        ]
        read, whole = (sum(len(part.encode()) for part in each) // 4 for each in (same, parts))
        self.misses += len(same) < len(self._cached)
        self.read, self.written = self.read + read, self.written + whole - read
        self._cached, self.largest = parts, max(self.largest, whole)
        usage = Usage(input_tokens=whole - read, cache_read_tokens=read, output_tokens=50)
        for number, (name, arguments) in self._calls:
            call = ToolCall(id=f"call_{number}", name=name, arguments=json.dumps(arguments))
            return Reply((Text(text="The next step. " * 10), call), "tool-calls", usage)
        return Reply((Text(text="Done."),), "stop", usage)


async def session(settings: dict[str, object]) -> Vendor:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DSH_HOME"] = f"{folder}/home"
        workspace = Path(folder, "workspace")
        for source in sorted(SOURCE.glob("[a-f]*/*/src/*")):
            shutil.copytree(source, workspace / source.name, ignore=shutil.ignore_patterns("*.pyc"))
        files = [path for path in sorted(workspace.rglob("*.py")) if path.stat().st_size > 1500]
        vendor = Vendor(work(files))
        opening = dsh_harness.open("default", cwd=workspace, set=settings)
        async with opening as harness:
            with harness.get(Llm).register_adapter(["bench"], vendor):
                async with harness.agent(model="bench/model") as chat:
                    await chat.run("Work.")
    return vendor


async def main() -> None:
    print("| Set-up | Largest request | Read from the cache | Steps that miss it | Input bill |")
    for name, settings in SETUPS.items():
        vendor = await session(settings)
        share = vendor.read / (vendor.read + vendor.written)
        bill = vendor.read * CACHE_READ + vendor.written * CACHE_WRITE
        print(f"| {name} | {vendor.largest:,} | {share:.1%} | {vendor.misses} | {bill:,.0f} |")


anyio.run(main)
