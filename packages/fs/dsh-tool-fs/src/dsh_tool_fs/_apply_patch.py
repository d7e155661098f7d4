"""The `apply_patch` tool."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_escalation import EscalatingArgs, Escalation
from dsh_fs import FileSystem
from dsh_tools import Arguments, Invocation, Part, Tool, ToolResult, ToolTraits, tool


def _files_named(patch: object, _: Arguments) -> Arguments:
    """Rules, undo and interfaces read them from here, so that none of them parses a patch."""
    from dsh_tool_fs._patch import parse_patch

    sections = parse_patch(patch) if isinstance(patch, str) else ()
    paths = (path for each in sections for path in (each.path, each.destination) if path)
    return {"file_paths": list(dict.fromkeys(paths))}


def _split(arguments: Arguments) -> Sequence[Part]:
    from dsh_tool_fs._patch import parse_patch

    patch, parts = arguments.get("input"), []
    asks = {key: arguments[key] for key in EscalatingArgs.model_fields if key in arguments}
    for section in parse_patch(patch) if isinstance(patch, str) else ():
        old, new = section.text("-"), section.text("+")
        if section.action == "Update":
            edit = {"file_path": section.path, "old_string": old, "new_string": new}
            parts.append(Part("edit", edit | asks))
        if written := section.destination if section.action == "Update" else section.path:
            parts.append(Part("write", {"file_path": written, "content": new, **asks}))
    return parts


class PatchArgs(
    EscalatingArgs, spellings={"input": _files_named, "patch": "input", "patchText": "input"}
):
    input: str
    file_paths: list[str] | None = None


def patch_tool(fs: FileSystem, escalation: Escalation) -> Tool:
    async def apply_patch(args: PatchArgs, call: Invocation) -> ToolResult:
        """Change several files at once: all of the patch lands, or none. Between "*** Begin Patch"
        and "*** End Patch" come sections: "*** Add File: PATH" and lines that start with +;
        "*** Delete File: PATH"; or "*** Update File: PATH", perhaps "*** Move to: PATH", and hunks.
        A hunk is "@@" or "@@ an earlier line", then lines that start with a space, - or +."""
        from dsh_tool_fs._patching import Patching

        return await Patching(fs, call).run(args.input, args, escalation)

    made = tool(
        apply_patch,
        without=["file_paths", *escalation.hidden_arguments],
        traits=ToolTraits(kind="edit", subject="file_paths"),
    )
    return replace(made, split=_split, gives_way=True)
