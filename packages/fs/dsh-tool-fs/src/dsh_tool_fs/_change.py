from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, Protocol

from dsh_escalation import EscalatingArgs, Escalation
from dsh_fs import ABSENT, FILE_OBSERVED, Change, Edit, FileSystem, FsError, Intent, Observed
from dsh_kernel import DshError, well_formed
from dsh_sandbox import Policy
from dsh_tool_fs._envelope import envelope
from dsh_tool_fs._guarding import UNSEEN, advice, expected_version, only, require_version
from dsh_tool_fs._nearest import missing
from dsh_tools import Invocation, ToolResult

PATH_SPELLINGS = {"path": "file_path", "filePath": "file_path"}


class WriteArgs(
    EscalatingArgs, spellings={**PATH_SPELLINGS, "file_text": "content", "contents": "content"}
):
    file_path: str
    content: str


class EditArgs(
    EscalatingArgs,
    spellings={
        **PATH_SPELLINGS,
        **dict.fromkeys(("old_str", "oldString"), "old_string"),
        **dict.fromkeys(("new_str", "newString"), "new_string"),
        "replaceAll": "replace_all",
    },
):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class _Apply(Protocol):
    def __call__(
        self, path: str, *, expected: str | None, policy: Policy | None, dry_run: bool = False
    ) -> Awaitable[Change]: ...


class _Request(NamedTuple):
    action: Literal["write", "edit"]
    path: str
    apply: _Apply
    args: EscalatingArgs
    call: Invocation
    anchored: bool = False

    async def expected_version(self, real_path: str) -> str | None:
        intent = Intent(self.call.agent.id, real_path, self.action, self.anchored)
        return await expected_version(self.call, intent)


class Changer(NamedTuple):
    fs: FileSystem
    escalation: Escalation

    async def write(self, args: WriteArgs, call: Invocation) -> ToolResult:
        """Create a file, or replace all of one that you have read."""
        path = self.fs.absolute(args.file_path, call.agent.session.cwd)
        apply = partial(self.fs.write_text, content=args.content)
        change = await self._change(_Request("write", path, apply, args, call))
        done = "Created file" if change.previous == ABSENT else "Updated file"
        return _result(envelope(path, done), change)

    async def edit(self, args: EditArgs, call: Invocation) -> ToolResult:
        """Replace exact text in a file. old_string must occur once, unless you have read the file
        and set replace_all."""
        if not args.old_string:
            raise DshError("INVALID_ARGS", "old_string is empty. To create a file, use write.")
        if args.old_string.replace("\r\n", "\n") == args.new_string.replace("\r\n", "\n"):
            message = "old_string and new_string are the same, line endings aside"
            raise DshError("INVALID_ARGS", message)
        path = self.fs.absolute(args.file_path, call.agent.session.cwd)
        edit = Edit(args.old_string, args.new_string)
        once = _Request("edit", path, partial(self.fs.edit_text, edit=edit), args, call, True)
        if args.replace_all:
            apply = partial(self.fs.edit_text, edit=edit._replace(replace_all=True))
            change = await self._everywhere(once._replace(apply=apply, anchored=False), once)
        else:
            change = await self._change(once)
        places = f" in {change.replacements} places" if change.replacements > 1 else ""
        return _result(well_formed(f"Edited {path}{places}."), change)

    async def _everywhere(self, request: _Request, once: _Request) -> Change:
        """In a file that has not been seen, text that occurs once is still safe to replace."""
        try:
            return await self._change(request)
        except FsError as unseen:
            if unseen.code not in UNSEEN:
                raise
            try:
                return await self._change(once)
            except FsError as error:
                raise unseen if error.code == "FS_AMBIGUOUS_EDIT" else error from None

    async def _change(self, request: _Request) -> Change:
        agent = request.call.agent
        standing = await self.escalation.standing_policy(request.call)
        with advice(standing):
            if standing and request.args.sandbox_permissions not in (None, standing.mode):
                change = await self._escalated(request, standing)
            else:
                change = await self._direct(request)
        edited = change.previous if request.action == "edit" else None
        agent.events.emit(FILE_OBSERVED, Observed(agent.id, change.path, change.version, edited))
        return change

    async def _direct(self, request: _Request) -> Change:
        policy = await self.escalation.policy_for(request.args, request.call, None)
        target = await self.fs.resolve(request.path, policy=policy)
        # Advice to read a denied file would mislead, so let the provider give the real reason.
        denied = target.type == "denied"
        expected = ABSENT if denied else await request.expected_version(target.path)
        if request.action == "edit" and target.type == "missing" and expected is None:
            raise await missing(self.fs, request.path, policy)
        return await request.apply(request.path, expected=expected, policy=policy)

    async def _escalated(self, request: _Request, standing: Policy) -> Change:
        # Full access reaches the real file, not the session's private one of that name.
        is_full = request.args.sandbox_permissions == "danger-full-access"
        seen = replace(standing, private=None) if is_full else standing
        try:
            # Under the standing policy, or a failed match would tell about a denied file.
            preview = await request.apply(request.path, expected=None, policy=seen, dry_run=True)
        except FsError as error:
            if error.code != "FS_SANDBOX_DENIED":
                raise
            return await self._direct(request)
        expected = await request.expected_version(preview.path)
        if expected not in (None, preview.previous) and not (
            preview.previous == ABSENT
            and expected == (await self.fs.stat(preview.path, policy=standing)).version
        ):
            require_version(preview.path, preview.previous, expected)
        diff = well_formed(preview.diff)
        policy = only(
            preview.path, await self.escalation.policy_for(request.args, request.call, diff)
        )
        return await request.apply(preview.path, expected=preview.previous, policy=policy)


def _result(text: str, change: Change) -> ToolResult:
    return ToolResult(
        text, meta={"file": well_formed(change.path), "diff": well_formed(change.diff)}
    )
