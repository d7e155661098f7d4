"""Which instruction files apply, and their text. While none changes, a look is one round trip."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath

from dsh_agent import Agent
from dsh_agents_md._found import Found, with_imports
from dsh_agents_md._scoped import FOLDER, applying
from dsh_agents_md._user import MAX_FILE_BYTES, UserFiles
from dsh_fs import Entry, FileSystem, FsError
from dsh_launch import NOTICE, Launch
from dsh_markdown_files import DocumentReader, Mentioned, MentionReader, Place, Unusable, tidied
from dsh_sandbox import Policy, SandboxPolicy

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")

_DOCUMENT = re.compile(r".*(\.(md|mdc|markdown|rst)|rules)", re.IGNORECASE)


class Finder:
    """One agent's."""

    def __init__(
        self, agent: Agent, launch: Launch, world: FileSystem | None, policies: SandboxPolicy | None
    ) -> None:
        self._agent = agent
        self._users = UserFiles(launch, self._warn)
        self._project = _ProjectFiles(agent, world, policies, self._warn) if world else None
        self._last: list[Found] = []
        self._notified: set[str] = set()

    async def find(self, touched: Sequence[str]) -> tuple[list[Found], list[Found]]:
        """The files down to the working directory, and those near touched files. Broadest first."""
        own = await self._users.find()
        if self._project:
            try:
                self._last = await self._project.look(touched)
            except FsError as error:
                self._warn(f"AGENTS.md files could not be checked: {error}")
        # In the user's home, `.claude/CLAUDE.md` is the project's file too.
        told = {(each.path, each.text) for each in own}
        found = own + [each for each in self._last if (each.path, each.text) not in told]
        return [f for f in found if not f.is_nested], [f for f in found if f.is_nested]

    def _warn(self, notice: str) -> None:
        if notice not in self._notified:
            self._notified.add(notice)
            self._agent.events.emit(NOTICE, notice)


class _ProjectFiles:
    def __init__(
        self,
        agent: Agent,
        fs: FileSystem,
        policies: SandboxPolicy | None,
        warn: Callable[[str], None],
    ) -> None:
        self._session = agent.session
        self._fs = fs
        self._policies = policies if fs.sandbox_mode else None
        self._warn = warn
        self._mentions = MentionReader(agent, fs, warn)
        self._rules = DocumentReader(fs)
        self._chains: dict[str, list[PurePath]] = {}
        self._nested: set[PurePath] = set()
        self._touched: set[PurePath] = set()
        self._texts: dict[Entry, str] = {}

    async def look(self, touched: Sequence[str]) -> list[Found]:
        fs, session = self._fs, self._session
        policy = await self._policies.resolve(session) if self._policies else None
        chain = await self._chain(fs, session.cwd or fs.cwd, policy)
        root = chain[0]
        self._touched.update(map(fs.pure_path, touched))
        near = self._nested.union(*(fs.pure_path(path).parents for path in touched))
        nested = sorted(each for each in near - set(chain) if each.is_relative_to(root))
        places = [(directory, directory / name) for directory in chain + nested for name in NAMES]
        paths = [root / FOLDER, *(path for _, path in places)]
        rules, *entries = await fs.stat_all([str(path) for path in paths], policy=policy)
        found: dict[tuple[PurePath, str], Found] = {}
        for (directory, path), entry in zip(places, entries, strict=True):
            real = fs.pure_path(entry.path)
            if entry.type == "file" and not _is_document(real, root):
                self._warn(
                    f"{path} was left out: it links to something other than a project document"
                )
            elif text := await self._text(fs, path, entry, policy):
                file = Found(path, text, real, is_nested=directory not in chain)
                # `a/.claude/CLAUDE.md` is also a file of the directory `a/.claude`.
                if all(path != other.path for other in found.values()):
                    found.setdefault((directory, text), file)
        self._nested = {directory for directory, _ in found} - set(chain)

        async def imports(file: Found) -> list[Mentioned]:
            start = file.real.parent
            return await self._mentions.read(file.text, str(file.path), start, root, policy)

        files = [*await self._applying_rules(root, rules, policy), *found.values()]
        return await with_imports(sorted(files, key=lambda f: f.is_nested), imports, self._warn)

    async def _applying_rules(
        self, root: PurePath, entry: Entry, policy: Policy | None
    ) -> list[Found]:
        found = []
        for each in await self._rules.read(Place(root / FOLDER, within=root), entry, policy):
            if isinstance(each, Unusable):
                self._warn(f"{each.path} was left out: {each.reason}")
            elif rule := applying(each, root, self._touched):
                found.append(rule)
        return found

    async def _chain(self, fs: FileSystem, cwd: str, policy: Policy | None) -> list[PurePath]:
        """The directories from the repository's root down to `cwd`."""
        if cwd not in self._chains:
            root, here = await fs.project_root(cwd, policy=policy), fs.pure_path(cwd)
            downward = [*reversed(here.parents), here]
            self._chains[cwd] = downward[downward.index(root) :]
        return self._chains[cwd]

    async def _text(
        self, fs: FileSystem, path: PurePath, entry: Entry, policy: Policy | None
    ) -> str:
        if entry.type == "denied":
            self._warn(f"{path} was left out: reading it is not allowed")
        if entry.type != "file":
            return ""
        if entry not in self._texts:
            try:
                read = await fs.read_text(entry.path, MAX_FILE_BYTES, policy=policy)
            except FsError as error:
                self._warn(f"{path} was left out: {error}")
                return ""
            if read.path != entry.path:  # It became a link after it was judged.
                return ""
            self._texts[entry] = tidied(read.text)
        return self._texts[entry]


def _is_document(target: PurePath, root: PurePath) -> bool:
    """A cloned repository must not send the model a key by linking to it, nor to `.env`."""
    return target.is_relative_to(root) and bool(_DOCUMENT.fullmatch(target.name))
