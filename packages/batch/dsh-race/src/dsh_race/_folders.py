"""Where the logs of attempts are kept. Each holds the whole conversation of its session."""

import hashlib
import os
import shutil
import time
from pathlib import Path

_KEEP_SECONDS = 7 * 86_400


def new_folder(home: Path, session_id: str, race: str) -> Path:
    """It also removes the old ones."""
    (races := home / "races").mkdir(0o700, parents=True, exist_ok=True)
    for each in list(os.scandir(races)):
        if each.stat().st_mtime < time.time() - _KEEP_SECONDS:
            shutil.rmtree(each.path, ignore_errors=True)
    (folder := races / f"{_prefix(session_id)}-{race}").mkdir(0o700)
    return folder


def forget_races(home: Path, session_id: str) -> None:
    """For a session that is deleted."""
    for folder in list((home / "races").glob(f"{_prefix(session_id)}-*")):
        shutil.rmtree(folder)


def _prefix(session_id: str) -> str:
    return hashlib.sha256(session_id.encode(errors="replace")).hexdigest()[:12]
