"""One call of `apply_patch`, from its sections to its result."""

from dataclasses import replace
from typing import Literal

import anyio.to_thread
from pydantic import JsonValue

from dsh_escalation import EscalatingArgs, Escalation
from dsh_fs import ABSENT, FILE_OBSERVED, FileSystem, FsError, Intent, Observed
from dsh_kernel import well_formed
from dsh_sandbox import Policy
from dsh_tool_fs._guarding import advice, expected_version, only, require_version
from dsh_tool_fs._hunks import edit_for
from dsh_tool_fs._nearest import missing
from dsh_tool_fs._patch import Section, parse_patch
from dsh_tool_fs._transaction import File, Transaction
from dsh_tools import Invocation, ToolResult

_MAX_DIFF_CHARS = 200_000


class Patching:
    def __init__(self, fs: FileSystem, call: Invocation) -> None:
        self._fs = fs
        self._call = call
        self._changes = Transaction(fs)
        self._policy: Policy | None = None
        self._is_granted = False
        self._real: dict[tuple[str, bool], str] = {}
        """By the path as it is written, and whether a link at its end is followed."""
        self._rewritten: set[str] = set()
        self._deleted: set[str] = set()
        self._moved_to: set[str] = set()
        """The model has not seen what is in these."""

    async def run(self, patch: str, args: EscalatingArgs, escalation: Escalation) -> ToolResult:
        sections = parse_patch(patch)
        standing = await escalation.standing_policy(self._call)
        self._is_granted = bool(standing and args.sandbox_permissions not in (None, standing.mode))
        # Full access reaches the real file, not the session's private one of that name.
        is_full = self._is_granted and args.sandbox_permissions == "danger-full-access"
        await self._resolve(
            sections, standing and replace(standing, private=None) if is_full else standing
        )
        files = "\n".join(dict.fromkeys(self._real.values()))
        preview = well_formed(f"The files:\n{files}\n\n{patch}")
        self._policy = await escalation.policy_for(args, self._call, preview)
        try:
            with advice(standing):
                done = [await self._plan(section) for section in sections]
                await self._changes.commit()
        except FsError as error:
            raise FsError(error.code, well_formed(f"{error}\nNo file was changed.")) from error
        return self._result(done)

    async def _resolve(self, sections: list[Section], policy: Policy | None) -> None:
        """Before anyone is asked, so that they see where each link leads."""
        fs, cwd = self._fs, self._call.agent.session.cwd
        wanted = [(each.path, _follows(each)) for each in sections]
        wanted += [(each.destination, False) for each in sections if each.destination]
        named = [fs.pure_path(fs.absolute(path, cwd)) for path, _ in wanted]
        asked = [
            str(p if follows else p.parent) for p, (_, follows) in zip(named, wanted, strict=True)
        ]
        entries = await fs.stat_all(asked, policy=policy)
        for key, path, entry in zip(wanted, named, entries, strict=True):
            self._real[key] = entry.path if key[1] else str(fs.pure_path(entry.path) / path.name)

    async def _plan(self, section: Section) -> str:
        """Returns its line of the result."""
        changes = self._changes
        if section.action == "Add":
            file = await self._open(section.path, "write", follows=True)
            done = "M" if file.exists else "A"
            await changes.write(file, section.text("+"))
            return f"{done} {section.path}"
        file = await self._open(section.path, "edit", follows=_follows(section))
        if section.action == "Delete":
            await changes.remove(file)
            self._deleted.add(file.path)
            return f"D {section.path}"
        if file.before.link:
            raise FsError("FS_NOT_REGULAR_FILE", f"{file.path} is a link. Move it with the shell")
        if section.hunks:
            text = await changes.text_of(file)
            edit = await anyio.to_thread.run_sync(
                edit_for, text, section.hunks, section.path, abandon_on_cancel=True
            )
            if edit.spans:
                await changes.edit(file, edit)
        if section.destination is None or self._real[section.destination, False] == file.path:
            is_loose = any(hunk.anchors and not hunk.side("-") for hunk in section.hunks)
            return f"M {section.path}{' (a hunk with no context went to its end)' * is_loose}"
        await changes.move(file, await self._open(section.destination, "write", follows=False))
        return f"R {section.path} -> {section.destination}"

    async def _open(self, path: str, action: Literal["write", "edit"], *, follows: bool) -> File:
        fs, real = self._fs, self._real[path, follows]
        if path.endswith("/"):
            raise FsError("FS_NOT_REGULAR_FILE", f"{path} names a directory")
        policy = only(real, self._policy) if self._is_granted else self._policy
        file = await self._changes.open(real, policy)
        if action == "edit" and not file.exists:
            raise await missing(fs, fs.absolute(path, self._call.agent.session.cwd), policy)
        # To delete a file and add it again is to overwrite it.
        if not file.is_planned or file.path in self._deleted:
            intent = Intent(self._call.agent.id, file.path, action, anchored=action == "edit")
            expected = await expected_version(self._call, intent)
            if file.version != ABSENT:
                require_version(file.path, file.version, expected)
        if action == "write" and follows:
            self._rewritten.add(file.path)
        elif action == "write":
            self._moved_to.add(file.path)
        return file

    def _result(self, done: list[str]) -> ToolResult:
        agent, files = self._call.agent, self._changes.files.values()
        for file in (each for each in files if each.path not in self._moved_to):
            edited = None if file.path in self._rewritten else file.before.version
            agent.events.emit(FILE_OBSERVED, Observed(agent.id, file.path, file.version, edited))
        paths: list[JsonValue] = [well_formed(file.path) for file in files]
        diff = "".join(self._changes.diffs)
        if len(diff) > _MAX_DIFF_CHARS:
            diff = f"{diff[:_MAX_DIFF_CHARS]}\n\\ The rest of the diff is not shown\n"
        meta: dict[str, JsonValue] = {"files": paths, "diff": well_formed(diff)}
        if len(paths) == 1:
            meta["file"] = paths[0]
        return ToolResult(well_formed("\n".join(["The patch was applied:", *done])), meta=meta)


def _follows(section: Section) -> bool:
    """Deleting or moving a link acts on the link."""
    return section.action != "Delete" and not section.destination
