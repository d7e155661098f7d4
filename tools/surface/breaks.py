"""What a program that was written against one tree cannot do with another."""

from collections.abc import Iterator
from pathlib import Path

import griffe

from surface import markdown
from surface.markdown import Row, names_in


def in_python(old_root: Path, new_root: Path) -> Iterator[str]:
    old, new = _load(old_root), _load(new_root)
    for name, module in old.items():
        if name not in new:
            yield f"{name}: The package was removed"
            continue
        for found in griffe.find_breaking_changes(module, new[name]):
            if not _is_harmless(found):
                values = (found.old_value, found.new_value)
                about = next((f"({v.name})" for v in values if isinstance(v, griffe.Parameter)), "")
                yield f"{found.obj.path}{about}: {found.kind.value}"
        before, after = _abstract_methods(module), _abstract_methods(new[name])
        for owner in before.keys() & after.keys():
            for method in after[owner] - before[owner]:
                yield f"{name}.{owner}.{method}: Subclasses must now implement it"


def _is_harmless(found: griffe.Breakage) -> bool:
    if found.kind is griffe.BreakageKind.CLASS_REMOVED_BASE:
        # griffe also reports a base that has moved to another module, or is now a grandparent.
        assert isinstance(found.obj, griffe.Class)
        name = str(found.old_value[0]).rpartition(".")[2]
        return any(ancestor.name == name for ancestor in found.obj.mro())
    # A constant's expression changes with every rewording or reordering.
    return found.kind is griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE


def _load(root: Path) -> dict[str, griffe.Module]:
    """From the source alone, and all together, as one package exports names of another."""
    sources = sorted(path.parent for path in root.glob("packages/*/*/src/dsh_*/__init__.py"))
    loader = griffe.GriffeLoader(
        extensions=griffe.load_extensions(),
        search_paths=[source.parent for source in sources],
        allow_inspection=False,
    )
    for source in sources:
        loader.load(source.name, try_relative_path=False)
    loader.resolve_aliases(implicit=False, external=False)
    return dict(loader.modules_collection.members)


def _abstract_methods(module: griffe.Module) -> dict[str, set[str]]:
    return {
        name: {
            method.name
            for method in member.all_members.values()
            if "abstractmethod" in method.labels
        }
        for name, member in module.members.items()
        if member.is_public and member.kind is griffe.Kind.CLASS
    }


def in_reference(old_page: str, new_page: str) -> Iterator[str]:
    new_sections = markdown.read(new_page)
    for title, old in markdown.read(old_page).items():
        if (new := new_sections.get(title)) is None:
            yield f"{title}: was removed"
            continue
        yield from (f"{title}: {name} was removed" for name in old if name not in new)
        for name, row in new.items():
            table = name.rpartition(".")[0].removesuffix(".*")
            if name in old:
                yield from (f"{title}: {name} {change}" for change in _changes(old[name], row))
            elif row.get("Default") == "required" and (not table or table in old):
                yield f"{title}: {name} is new, and required"


def _changes(old: Row, new: Row) -> Iterator[str]:
    before, after = old.get("Default") or "unset", new.get("Default") or "unset"
    if before not in (after, "required"):
        yield f"was {before} by default, and is now {after}"
    for column in ("Takes", "Slots", "Arguments"):
        had, has = (names_in(row.get(column, "")) for row in (old, new))
        for name in (each.removesuffix("?") for each in had):
            if name not in has and f"{name}?" not in has:
                yield f"no longer has {name}"
        if column == "Arguments":
            yield from (f"now requires {n}" for n in has if not n.endswith("?") and n not in had)
