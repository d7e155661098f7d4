"""What a model may have meant by a path that does not exist."""

from contextlib import suppress
from pathlib import PurePath

from dsh_fs import FileSystem, FsError
from dsh_kernel import well_formed
from dsh_sandbox import Policy

_MAX_DEPTH = 30
_MAX_COMPARED = 5000
_MAX_LISTED = 12


async def missing(fs: FileSystem, path: str, policy: Policy | None) -> FsError:
    hint = ""
    with suppress(FsError):
        hint = await _hint(fs, fs.pure_path(path), policy)
    return FsError("FS_NOT_FOUND", well_formed(f"{path} does not exist.{hint}"))


async def _hint(fs: FileSystem, path: PurePath, policy: Policy | None) -> str:
    """From the deepest directory that exists, each name is corrected in turn."""
    parents = path.parents[:_MAX_DEPTH]
    entries = await fs.stat_all([str(each) for each in parents], policy=policy)
    found = (
        each for each, entry in zip(parents, entries, strict=True) if entry.type == "directory"
    )
    if (meant := next(found, None)) is None:
        return ""
    for name in path.parts[len(meant.parts) :]:
        listed = await fs.list_dir(str(meant), policy=policy)
        names = [each for each, entry in listed.items() if entry.type != "denied"]
        if (nearest := _nearest(name, names[:_MAX_COMPARED])) is None:
            more = ", …" * (len(names) > _MAX_LISTED)
            return f" {meant} has: {', '.join(names[:_MAX_LISTED]) or 'nothing'}{more}"
        meant /= nearest
    return f" Did you mean {meant}?" if meant != path else " It is a link that leads nowhere."


def _nearest(name: str, names: list[str]) -> str | None:
    from difflib import get_close_matches

    if name in names:
        return name
    folded = {each.casefold(): each for each in names}
    stem = name.casefold().rpartition(".")[0] or name.casefold()
    alike = [each for each in folded if stem in (each, each.rpartition(".")[0])]
    best = get_close_matches(name.casefold()[:255], alike or folded, 1, 0 if alike else 0.75)
    return folded[best[0]] if best else None
