"""Converts a page in a process of its own, which can be stopped as a thread cannot.

HTML parsers take quadratic time on many small pages, such as one of unclosed comments.
"""

import json
import os
import sys
from pathlib import Path

import anyio

from dsh_web import Page, WebError

CPU_SECONDS = 10
_WAIT_SECONDS = 60
_PROGRAM = Path(__file__).with_name("_markdown.py")


async def readable(page: Page) -> str:
    """Markdown, or else plain text, which is much cheaper."""
    # The page is a stranger's, so the process gets none of the user's variables.
    env = {
        name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ
    }
    env["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    for form in ("markdown", "text"):
        request = json.dumps([form, page.url, page.body, CPU_SECONDS]).encode()
        with anyio.move_on_after(_WAIT_SECONDS):
            argv = [sys.executable, "-P", str(_PROGRAM)]
            done = await anyio.run_process(argv, input=request, env=env, check=False)
            if done.returncode == 0:
                return done.stdout.decode(errors="surrogatepass")
    said = "The page's HTML is too tangled to read in time. Look for another source."
    raise WebError("WEB_FETCH_TOO_LARGE", said)
