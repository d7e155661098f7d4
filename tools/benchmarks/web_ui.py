"""`dsh web` in Chromium: launch, drawing a long answer, and scrolling a long session."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from dsh_llm import Message, Source, Text, ToolCall
from dsh_session import AssistantMessage, SessionEvent, SessionHeader, ToolCalled, ToolReturned
from dsh_testing.model_server import ModelServer
from dsh_web_ui._markdown import Stream

DSH = Path(sys.executable).with_name("dsh")
LAUNCHES, DRAWINGS, DELTAS, EVENTS = 3, 5, 20_000, 5_000
PARAGRAPH = "Some **bold** words and `code`, then more of them to fill the line.\n\n- an item\n\n"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]

SHAPES = {
    "paragraphs": ("", PARAGRAPH),
    "one line": ("", "word "),
    "one list": ("", "- an item with **bold** words\n"),
    "one code block": ("```python\n", "total = sum(prices, 0)  # before tax\n"),
}
DRAW = """async () => {
    const { Transcript } = await import("./transcript.js");
    const root = document.getElementById("transcript");
    const transcript = new Transcript(root);
    for (const change of changes) {
        transcript.stream({ part: "text", ...JSON.parse(change) });
        root.offsetHeight;
    }
}"""
SCROLL = """async (scroller) => {
    const frames = [];
    for (let last = await new Promise(requestAnimationFrame); frames.length < 120; ) {
        scroller.scrollTop = scroller.scrollTop ? scroller.scrollTop - 300 : scroller.scrollHeight;
        const now = await new Promise(requestAnimationFrame);
        frames.push((now - last) / 1000);
        last = now;
    }
    return frames;
}"""


def report(what: str, seconds: float, yardstick: str, against: float) -> None:
    figures = f"{seconds * 1000:8.1f} ms   {yardstick:28} {against * 1000:8.1f} ms"
    print(f"{what:40} {figures}   x{seconds / against:.2f}", flush=True)


@contextmanager
def opened(page: Page, env: dict[str, str], *arguments: str) -> Iterator[None]:
    command = [DSH, "web", "--no-open", *arguments]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            page.goto(process.stdout.readline().strip())
            page.wait_for_selector("#permission:not(:empty)")
            yield
        finally:
            process.terminate()


def launch(page: Page, env: dict[str, str]) -> None:
    web, run = [], []
    for _ in range(LAUNCHES):
        start = time.perf_counter()
        subprocess.run([DSH, "run", "Hello"], env=env, check=True, capture_output=True)
        run.append(time.perf_counter() - start)
        start = time.perf_counter()
        with opened(page, env):
            web.append(time.perf_counter() - start)
    report("launch, to an open session", min(web), "a one-step dsh run", min(run))


def answer(page: Page, deltas: int) -> float:
    page.click("#new")
    page.wait_for_selector("#transcript:not(:has(.user))", state="attached")
    page.fill("#message", str(deltas))
    start = time.perf_counter()
    page.keyboard.press("Enter")
    page.wait_for_selector(".assistant:not(.draft)", state="attached")
    return time.perf_counter() - start


def drawing(page: Page, shape: str, deltas: int) -> tuple[float, float]:
    """CPU seconds of the server and of the page, which other programs disturb less than the clock.

    A real model is slower than the screen, so the page draws often. Here, after every 100 deltas.
    """
    opening, piece = SHAPES[shape]
    text, stream, began = opening + piece * deltas * 2, Stream(), time.process_time()
    drawn = (stream.add(text[at : at + 800]) for at in range(0, deltas * 8, 800))
    changes = [json.dumps(each._asdict()) for each in drawn]
    parsing = time.process_time() - began
    page.reload()
    page.wait_for_selector("#permission:not(:empty)")
    page.evaluate("(all) => { window.changes = all }", changes)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")

    def spent() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ThreadTime")

    start = spent()
    page.evaluate(DRAW)
    return parsing, spent() - start


def least(page: Page, shape: str) -> list[list[float]]:
    """For a short answer and a long one. They take turns, as the machine's speed drifts."""
    runs = [[drawing(page, shape, n) for n in (DELTAS // 4, DELTAS)] for _ in range(DRAWINGS)]
    return [[*map(min, zip(*size, strict=True))] for size in zip(*runs, strict=True)]


def long_log(home: Path, length: int) -> str:
    header, records = SessionHeader(cwd=str(Path.cwd())), []
    while len(records) < length:
        call = ToolCall(id=str(len(records)), name="bash", arguments='{"command": "ls"}')
        content = (Text(text=PARAGRAPH), call)
        message = Message(role="assistant", content=content, source=Source(kind="model"))
        records += [
            AssistantMessage(turn=1, step=1, message=message),
            ToolCalled(turn=1, step=1, call_id=call.id, name=call.name, arguments=call.arguments),
            ToolReturned.answering(call, 1, 1, (Text(text="a file\n" * 20),)),
        ]
    events = (SessionEvent(seq, 0, record).to_json() for seq, record in enumerate(records))
    log = b"\n".join([header.to_json(), *events, b""])
    (home / "sessions" / f"{header.id}.jsonl").write_bytes(log)
    return header.id


def measure(page: Page, env: dict[str, str]) -> None:
    launch(page, env)
    quarter = f"4 x {DELTAS // 4:,} deltas"
    with opened(page, env):
        short, long = (answer(page, deltas) for deltas in (DELTAS // 4, DELTAS))
        report(f"{DELTAS:,} deltas, model to page", long, quarter, 4 * short)
        page.click("#new")
        page.wait_for_selector("#transcript:empty", state="attached")
        for shape in SHAPES:
            shorts, longs = least(page, shape)
            for what, short, long in zip(("parsing", "drawing"), shorts, longs, strict=True):
                report(f"{what} {DELTAS:,} deltas, {shape}", long, quarter, 4 * short)
    with opened(page, env, "--resume", long_log(Path(env["DSH_HOME"]), 120)):
        short = statistics.quantiles(page.locator("#scroller").evaluate(SCROLL), n=20)
    with opened(page, env, "--resume", long_log(Path(env["DSH_HOME"]), EVENTS)):
        cuts = statistics.quantiles(page.locator("#scroller").evaluate(SCROLL), n=20)
    for name, at in {"median frame": 9, "95th centile": 18}.items():
        report(f"scrolling {EVENTS:,} events, {name}", cuts[at], "with 120 events", short[at])


def reply(seen) -> str:
    """The scripted model sends eight characters in each delta."""
    size = 8 * next((int(prompt) for prompt in seen.prompts if prompt.isdecimal()), 1)
    return (PARAGRAPH * size)[:size]


def main() -> None:
    program = shutil.which("chromium") or sys.exit("This needs Chromium on PATH.")
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as workspace,
        ModelServer(reply) as model,
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=QUIET)) as browser,
    ):
        os.chdir(workspace)
        measure(browser.new_page(), os.environ | model.env | {"DSH_HOME": home})


if __name__ == "__main__":
    main()
