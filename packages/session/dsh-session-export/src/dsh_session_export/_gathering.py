"""What belongs to a session and lies outside its log: its subagents' logs, and its images."""

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from pydantic_core import from_json

from dsh_attachments import AttachmentError, Attachments
from dsh_kernel import DshError, decode_text
from dsh_llm import Image, ImageRef, Message
from dsh_session import SessionPersistence, StoredLog, read_events, read_header
from dsh_subagent import SubagentStarted

_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}


def read_logs(folder: Path) -> dict[str, StoredLog]:
    """Every `*.jsonl` in a folder, by the id in its header. It blocks.

    Raises `SESSION_DAMAGED` or `SESSION_TOO_NEW`. A torn last line is dropped.
    """
    logs = map(_read_log, sorted(folder.glob("*.jsonl")))
    return {log.header.id: log for log in logs}


def _read_log(path: Path) -> StoredLog:
    data = path.read_bytes()
    # A write that was torn inside a character must not make the whole file seem not to be UTF-8.
    text = data.decode(errors="replace") if data.startswith(b'{"') else decode_text(data)
    first, *lines = text.encode().splitlines() or [b""]
    try:
        from_json(lines[-1] if lines else first)
    except ValueError:
        del lines[-1:]
    header = read_header(first, str(path))
    return StoredLog(header, read_events(lines, str(path), "Repair the line, or remove it."))


async def subagent_logs(store: SessionPersistence, log: StoredLog) -> list[StoredLog]:
    """Of its children and all theirs, but for those that have been deleted."""
    family, seen = [log], {log.header.id}
    for parent in family:
        for event in parent.events[parent.header.seed_length or 0 :]:
            if not isinstance(event.record, SubagentStarted):
                continue
            if (child := event.record.child).in_process and child.id not in seen:
                seen.add(child.id)
                try:
                    family.append(await store.inspect(child.id))
                except DshError as error:
                    if error.code != "SESSION_NOT_FOUND":
                        raise
    return family[1:]


async def save_images(
    logs: Iterable[StoredLog], attachments: Attachments, folder: Path
) -> dict[str, str]:
    """Copy their images into `folder`, for a trajectory that lies beside it.

    Gives each one's relative path by its id, but for those that the store has lost. Raises
    `INVALID_OUTPUT`.
    """
    paths = {}
    for key, image in _images(logs).items():
        with suppress(AttachmentError):
            data = await attachments.read(key)
            name = f"{sha256(data).hexdigest()[:32]}.{_SUFFIXES[image.media_type]}"
            _keep(folder / name, data)
            paths[key] = f"{folder.name}/{name}"
    return paths


def _images(logs: Iterable[StoredLog]) -> dict[str, ImageRef]:
    messages = (getattr(event.record, "message", None) for log in logs for event in log.events)
    return {
        block.attachment.attachment_id: block.attachment
        for message in messages
        if isinstance(message, Message)
        for block in message.content
        if isinstance(block, Image) and block.attachment.media_type in _SUFFIXES
    }


def _keep(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}. Name another file."
        raise DshError("INVALID_OUTPUT", message) from None
