"""Cuts long output to a budget, and keeps the whole in the session's temp directory."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio.to_thread
from pydantic import Field
from typing_extensions import override

from dsh_fs import ABSENT, FileSystem
from dsh_kernel import Config, DshError, provider, well_formed
from dsh_sandbox import Policy, SandboxPolicy
from dsh_session import Session
from dsh_spill import Line, Shown, Spill, folded, on_screen
from dsh_spill_files._excerpt import excerpt, size_of
from dsh_subprocess import Collected, Subprocess

__all__ = ["SpillConfig", "spill_files"]

T = TypeVar("T")

_NOTES_BYTES = 2048
"""Room for what a tool adds to streams that have been fitted."""
_MAX_SCANNED_BYTES = 2 << 20
"""Choosing the lines takes five to ten times this much memory."""
_MAX_SAVED_CHARS = 64 << 20
_QUICK_CHARS = 20_000


class SpillConfig(Config):
    max_bytes: int = Field(default=24_000, ge=2000)
    """Output up to this size is shown whole."""
    excerpt_bytes: int = Field(default=10_000, ge=1000)
    """How much is shown of longer output: at most half of `max_bytes`."""
    max_page_bytes: int = Field(default=220_000, ge=2000)
    """In place of `max_bytes` for tools that read, search, fetch or delegate."""


class FileSpill(Spill):
    def __init__(
        self,
        config: SpillConfig,
        fs: FileSystem | None,
        processes: Subprocess | None,
        policies: SandboxPolicy | None,
    ) -> None:
        self._config = config
        self._fs = fs
        self._processes = processes
        self._policies = policies
        self._budget = min(config.excerpt_bytes, config.max_bytes // 2)

    @override
    async def fit(self, session: Session, text: str, *, verbatim: bool = False) -> str:
        if verbatim and size_of(text) <= self._config.max_page_bytes:
            return text
        lines = await _lines(text)
        if (
            not verbatim
            and size_of(whole := _joined(lines)) <= self._config.max_bytes + _NOTES_BYTES
        ):
            return whole
        path = await self.save(session, text)
        return await _cut(lines, self._budget, path, numbered="\x1b" not in text)

    @override
    async def fit_streams(self, session: Session, streams: Sequence[Collected]) -> Sequence[Shown]:
        texts = [await self._completed(session, stream) for stream in streams]
        lines = [await _lines(text.removesuffix("\n")) for text, _ in texts]
        wholes = [_joined(each) for each in lines]
        limit = (
            self._budget
            if sum(map(size_of, wholes)) > self._config.max_bytes
            else self._config.max_bytes
        )
        shown = []
        for stream, (text, is_all), own, whole in zip(streams, texts, lines, wholes, strict=True):
            # A profile that keeps little of a stream means the model to get little.
            most = (
                min(limit, max(size_of(stream.head + stream.tail), 1000))
                if stream.omitted
                else limit
            )
            if is_all and size_of(whole) <= most:
                shown.append(Shown(whole))
                continue
            path = stream.spill_path if stream.omitted else await self.save(session, text)
            starts_the_file = not stream.omitted or size_of(text) >= stream.next_offset
            numbered = is_all and starts_the_file and "\x1b" not in text
            cut = await _cut(own, min(most, self._budget), path, numbered=numbered)
            shown.append(Shown(cut, is_cut=True))
        return shown

    @override
    async def save(self, session: Session, text: str, name: str | None = None) -> str | None:
        if not (self._fs and self._processes) or len(text) > _MAX_SAVED_CHARS:
            return None
        with suppress(DshError):
            policy = await self._policy(session)
            folder = (
                policy.temp_directory
                if policy
                else await self._processes.temp_directory(session.id)
            )
            path = self._fs.absolute(name or f"output-{os.urandom(6).hex()}.log", folder)
            await self._fs.write_text(path, well_formed(text), expected=ABSENT, policy=policy)
            return path
        return None

    async def _completed(self, session: Session, stream: Collected) -> tuple[str, bool]:
        """With the middle that only its file has, and whether that is all of it."""
        if not (stream.omitted and stream.spill_path and self._fs):
            return stream.text, not stream.omitted
        head, tail = stream.head.encode(errors="replace"), stream.tail.encode(errors="replace")
        start = max(stream.next_offset - len(tail) - stream.omitted, 0)
        length = min(stream.omitted, _MAX_SCANNED_BYTES)
        try:
            # Under the policy, as a command could have put a link in the file's place.
            policy = await self._policy(session)
            middle = await self._fs.read_range(stream.spill_path, start, length, policy=policy)
        except DshError:
            return stream.text, False
        left = stream.omitted - len(middle)
        gap = f"\n[... {left:,} bytes omitted ...]\n" if left else ""
        return (head + middle + gap.encode() + tail).decode(errors="replace"), not left

    async def _policy(self, session: Session) -> Policy | None:
        return await self._policies.resolve(session) if self._policies else None


async def _lines(text: str) -> list[Line]:
    return await _computed(lambda: list(folded(on_screen(text).split("\n"))), len(text))


async def _cut(lines: list[Line], budget: int, path: str | None, *, numbered: bool) -> str:
    text = await _computed(partial(excerpt, lines, budget, numbered=numbered), len(lines) * 80)
    return f"{text}\n[output truncated; full output: {path or '(unavailable)'}]"


async def _computed(work: Callable[[], T], size: int) -> T:
    if size < _QUICK_CHARS:
        return work()
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def _joined(lines: list[Line]) -> str:
    return "\n".join(line.text for line in lines)


@provider(Spill)
async def spill_files(
    config: SpillConfig,
    fs: FileSystem | None,
    processes: Subprocess | None,
    policies: SandboxPolicy | None,
) -> AsyncIterator[Spill]:
    yield FileSpill(config, fs, processes, policies)
