"""Does one task inside the container, and then stays.

dsh ends its commands' processes when it exits, but many tasks leave a server for the verifier to
call. So the work is done in a child that lives as long as the container, and the parent exits
when the turn ends. SIGINT ends the turn early.
"""

import json
import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import anyio

import dsh_harness
from dsh_llm import LLM_STREAM

HOME = Path(os.environ["DSH_HOME"])


def main() -> None:
    ended, ending = os.pipe()
    if child := os.fork():
        (HOME / "pid").write_text(str(child))
        os.close(ending)
        os.read(ended, 1)
        return
    os.setsid()
    logging.basicConfig(level=logging.WARNING)
    try:
        anyio.run(work, ending)
    except dsh_harness.DshError as error:
        report("error", error.code, str(error))


async def work(ending: int) -> None:
    job = json.loads(Path(sys.argv[1]).read_bytes())
    opening = dsh_harness.open(job["profile"], model=job["model"], set=job["set"])
    async with opening as harness, harness.agent() as conversation:
        session = conversation.agent.session
        (HOME / "session").write_text(session.id)
        with anyio.open_signal_receiver(signal.SIGINT) as signals:

            async def cancel_on_signal() -> None:
                async for _ in signals:
                    conversation.cancel()

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(cancel_on_signal)
                result = await conversation.run(job["instruction"])
                # A job's end or a background subagent must not set the model to work again.
                with harness.scope.events.around(LLM_STREAM, stay):
                    await session.flush()
                    error = result.error
                    report(result.reason, error and error.code, error and error.message)
                    os.close(ending)
                    await stay()


async def stay(*_: object) -> NoReturn:
    while True:
        await anyio.sleep_forever()


def report(reason: str, code: object, message: object) -> None:
    (draft := HOME / "outcome.draft").write_text(
        json.dumps({"reason": reason, "code": code, "message": message})
    )
    draft.replace(HOME / "outcome.json")
    print(f"The turn ended: {reason}. {message or ''}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
