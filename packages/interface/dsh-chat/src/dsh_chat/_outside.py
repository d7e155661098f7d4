"""The user's own editor, which has the terminal for as long as it runs."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path

from prompt_toolkit.application import run_in_terminal

from dsh_kernel import DshError, decode_text
from dsh_secrets import child_environment


async def in_own_editor(text: str, secret_names: Collection[str]) -> str:
    """Raises `EDITOR_FAILED`. The library's own way would pass the editor every key."""
    fallback = next(filter(shutil.which, ("editor", "nano", "vi", "notepad")), "vi")
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or fallback

    def edit() -> str:
        with tempfile.TemporaryDirectory(prefix="dsh-") as folder:
            (path := Path(folder, "message.md")).write_text(text, encoding="utf-8")
            argv = [*shlex.split(editor, posix=os.name == "posix"), str(path)]
            subprocess.run(argv, env=child_environment(secret_names, {}), check=True)
            return decode_text(path.read_bytes()).replace("\r\n", "\n").rstrip("\n")

    try:
        return await run_in_terminal(edit, in_executor=True)
    except subprocess.CalledProcessError as error:
        problem = f"exited with {error.returncode}, so the text is as it was"
    except (OSError, ValueError) as error:
        problem = f"cannot be run: {error}. Name yours in EDITOR"
    raise DshError("EDITOR_FAILED", f"The editor {editor} {problem}.")
