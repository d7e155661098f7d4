"""The files that a Markdown text names with `@path`."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

from dsh_agent import Agent
from dsh_fs import Entry, FileSystem
from dsh_kernel import DshError
from dsh_sandbox import Policy
from dsh_tools import EXECUTE, Invocation, ToolResult, ToolTraits

MAX_FILE_BYTES = 65_536
MAX_MENTIONS = 50
_MAX_BRACKETS = 5000
"""The parser tries each as the start of a link, 20 levels deep."""

_MENTION = r"(?<![^\s(*])@((?:\\ |[^\s\x00])+)"
_DOCUMENT = r"(?i).*\.(md|mdc|markdown|rst)"
_SECRET = r"(?i).*\.(env|key|pem|p12|pfx|tfvars|tfstate)|id_(rsa|ecdsa|ed25519)"


class Mentioned(NamedTuple):
    path: PurePath
    """The real one."""
    text: str


def mentions(text: str) -> list[str]:
    """Each `@path` once, without those in code and in comments."""
    if not re.search(_MENTION, text):
        return []
    from markdown_it import MarkdownIt

    # Without these rules, `__init__.py` and `a\ b` stay as they were typed.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["emphasis", "escape", "entity"])
    if text.count("[") > _MAX_BRACKETS:
        parser.disable(["link", "image", "reference"])
    blocks = parser.parse(re.sub(r"(?ms)^ *<!--.*?(-->|\Z)", "", text))
    prose = (each.content for b in blocks for each in b.children or () if each.type == "text")
    words = (word for run in prose for word in re.findall(_MENTION, run))
    paths = (word.partition("#")[0].rstrip(".,;:!?)*'\"").replace("\\ ", " ") for word in words)
    return list(dict.fromkeys(path for path in paths if path.strip() and len(path) < 1024))


def tidied(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).strip()


def is_a_path(mention: str) -> bool:
    """Whether it must mean a file, unlike `@alice`, `@types/node` or `@/components`."""
    return bool(re.fullmatch(_DOCUMENT, mention) or re.match(r"(~|\.\.?)/", mention))


class MentionReader:
    """Reads for one agent, inside its project, under its sandbox and its rules on reading."""

    def __init__(self, agent: Agent, fs: FileSystem, warn: Callable[[str], None]) -> None:
        self._agent = agent
        self._fs = fs
        self._warn = warn
        self._known: dict[Entry, Mentioned | str] = {}

    async def read(
        self, text: str, source: str, start: PurePath, root: PurePath, policy: Policy | None
    ) -> list[Mentioned]:
        """The files that `text` names, from `start`. A notice names each that is refused."""
        if not (named := mentions(text)):
            return []
        paths = [self._fs.absolute(each, str(start)) for each in named]
        entries = await self._fs.stat_all(paths, policy=policy)
        found: list[Mentioned] = []
        for name, path, entry in zip(named, paths, entries, strict=True):
            if entry.type == "directory" or (entry.type == "missing" and not is_a_path(name)):
                continue
            if len(found) == MAX_MENTIONS:
                self._warn(f"{source} names over {MAX_MENTIONS} files. The rest were left out.")
                break
            if entry not in self._known:
                refusal = _refusal(self._fs.pure_path(entry.path), entry, root)
                self._known[entry] = refusal or await self._read(path, entry, policy)
            if isinstance(outcome := self._known[entry], str):
                self._warn(f"@{name} in {source} was left out: {outcome}")
            else:
                found.append(outcome)
        return list(dict.fromkeys(found))

    async def _read(self, path: str, entry: Entry, policy: Policy | None) -> Mentioned | str:
        async def read(_: Invocation) -> ToolResult:
            file = await self._fs.read_text(entry.path, MAX_FILE_BYTES, policy=policy)
            if file.path != entry.path:
                return ToolResult(
                    "it became a link while it was read", error_code="FS_STALE_VERSION"
                )
            return ToolResult(file.text)

        # The rules are enforced around a call, so this is made as one.
        traits = ToolTraits(kind="read", read_only=True, subject="file_path")
        call = Invocation(self._agent, f"@{path}", "read", {"file_path": path}, traits)
        try:
            result = await self._agent.events.run(EXECUTE, call, read)
        except DshError as error:
            # The rest of a denial is advice for a model.
            return str(error).partition(" It did not run")[0]
        if result.error_code:
            return result.text
        return Mentioned(self._fs.pure_path(entry.path), tidied(result.text))


def _refusal(real: PurePath, entry: Entry, root: PurePath) -> str | None:
    """A cloned repository must not send the model a key by naming it, nor `.env`."""
    if not real.is_relative_to(root):
        return "it is outside the project. Copy it in instead"
    if entry.type != "file":
        return "reading it is not allowed" if entry.type == "denied" else "no such file"
    return secrecy_of(real.relative_to(root))


def secrecy_of(path: PurePath) -> str | None:
    """Why a mere mention does not send this file, if it does not."""
    is_hidden = any(part.startswith(".") for part in path.parts)
    if (is_hidden or re.fullmatch(_SECRET, path.name)) and not re.fullmatch(_DOCUMENT, path.name):
        return "a hidden file or a key may hold secrets. Ask the agent to read it"
    return None
