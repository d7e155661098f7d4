"""What has been typed or attached in a session, and not yet sent."""

import base64
import secrets
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from anyio import to_thread

from dsh_attachments import MAX_BYTES, Upload
from dsh_kernel import DshError, Value
from dsh_private_file import write_whole
from dsh_web_ui._folder import Folder, Stored
from dsh_web_ui._outbox import Update

MESSAGE = "message"
PASSING = ("prompt:", "queued:")
"""How the names of boxes start that go away with their question or queued message."""
_MOST_CHARACTERS, _MOST_FILES = 16 << 20, 100


class _File(Value):
    id: str
    name: str
    size: int


class _Draft(Stored):
    fields: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    """By the name of each box: `message`, or `prompt:ID`, `queued:ID` or `comment:PLACE`."""
    files: tuple[_File, ...] = ()


class Drafts:
    def __init__(self, path: Path, on_change: Callable[[str, object], None]) -> None:
        """`on_change` gets the session, and who changed its draft."""
        self._folder = Folder(path, _Draft)
        self._on_change = on_change

    def reread(self, session: str) -> None:
        self._folder.reread(session)

    def as_update(self, session: str) -> Update:
        draft = self._of(session).model_dump(include={"fields", "files"})
        return {"type": "draft", "session": session, **draft}

    def summary(self, session: str) -> str:
        """Empty if there is no draft."""
        if (draft := self._folder.records.get(session)) is None:
            return ""
        texts = [*draft.fields.values(), *(file.name for file in draft.files)]
        return " ".join(" ".join(texts)[:200].split()) or "…"

    async def write(self, session: str, field: str, text: str, author: object = None) -> None:
        draft = self._of(session)
        # A key that is typed after the command, by mistake, must not reach the disk.
        fields = draft.fields | {field: "" if text.startswith("/login ") else text}
        if sum(len(name) + len(each) for name, each in fields.items()) > _MOST_CHARACTERS:
            raise DshError("DRAFT_TOO_LARGE", "A draft holds 16 MiB. Attach the text as a file.")
        await self._keep(draft.model_copy(update={"fields": fields}), author)

    async def rescue(self, session: str, standing: Collection[str]) -> None:
        """Text for a question or a queued message that has gone moves to the message box."""
        draft = self._of(session)
        passing = (name for name in draft.fields if name.startswith(PASSING))
        if gone := [name for name in passing if name not in standing]:
            text = "\n\n".join(filter(None, map(draft.fields.get, [MESSAGE, *gone])))
            fields = draft.fields | dict.fromkeys(gone, "") | {MESSAGE: text}
            await self._keep(draft.model_copy(update={"fields": fields}))

    async def attach(self, session: str, upload: Upload) -> None:
        file = _File(id=secrets.token_hex(8), name=upload.name or "file", size=len(upload.data))
        others = self._of(session).files
        if sum(e.size for e in (*others, file)) > MAX_BYTES or len(others) >= _MOST_FILES:
            limit = f"A message takes {_MOST_FILES} files, of {MAX_BYTES >> 20} MB in all."
            raise DshError("TOO_MANY_FILES", f"{limit} Put the others in the workspace.")
        text = base64.b64encode(upload.data).decode()
        await self._folder.on_disk(partial(write_whole, self._data(file.id), text))
        draft = self._of(session)
        await self._keep(draft.model_copy(update={"files": (*draft.files, file)}))

    async def uploads(self, session: str, ids: Sequence[str]) -> list[Upload]:
        names = {file.id: file.name for file in self._of(session).files}
        try:
            texts = [await to_thread.run_sync(self._data(each).read_text) for each in ids]
            return [Upload.from_base64(text, names[e]) for text, e in zip(texts, ids, strict=True)]
        except (OSError, KeyError):
            raise DshError(
                "NO_FILE", "An attachment is gone. Remove it, and attach it again."
            ) from None

    async def detach(self, session: str, ids: Collection[str]) -> None:
        draft = self._of(session)
        if gone := [file for file in draft.files if file.id in ids]:
            rest = tuple(file for file in draft.files if file not in gone)
            await self._keep(draft.model_copy(update={"files": rest}))
            for file in gone:
                await self._folder.on_disk(partial(self._data(file.id).unlink, missing_ok=True))

    def _of(self, session: str) -> _Draft:
        return self._folder.records.get(session) or _Draft(key=session)

    def _data(self, file_id: str) -> Path:
        return self._folder.file(file_id, ".base64")

    async def _keep(self, draft: _Draft, author: object = None) -> None:
        fields = {name: text for name, text in draft.fields.items() if text}
        try:
            if fields or draft.files:
                await self._folder.put(draft.model_copy(update={"fields": fields}))
            else:
                await self._folder.delete(draft.key)
        finally:
            self._on_change(draft.key, author)
