"""What each role may import and declare."""

from collections.abc import Iterator, Sequence

from devtools.generated import toml_list
from devtools.packages import Package

MAY_IMPORT = {
    "kernel": ("kernel",),
    "definition": ("kernel", "definition"),
    "library": ("kernel", "definition", "library"),
    "backend": ("kernel", "definition", "library", "backend"),
    "provider": ("kernel", "definition", "library", "backend"),
    "consumer": ("kernel", "definition", "library"),
    "umbrella": ("kernel", "definition", "library", "consumer"),
}


def import_contracts(packages: Sequence[Package]) -> str:
    """The tables for import-linter."""

    def modules(*roles: str) -> list[str]:
        return [package.module for package in packages if package.role in roles]

    text = "[tool.importlinter]\n" + toml_list("root_packages", modules(*MAY_IMPORT))
    contract = '\n[[tool.importlinter.contracts]]\nname = "{}"\ntype = "{}"\n'.format
    for role, allowed in MAY_IMPORT.items():
        forbidden = [other for other in MAY_IMPORT if other not in (role, *allowed)]
        if modules(role) and modules(*forbidden):
            text += contract(f"No {role} imports: {', '.join(forbidden)}", "forbidden")
            text += toml_list("source_modules", modules(role))
            text += toml_list("forbidden_modules", modules(*forbidden))
        if role not in allowed and len(modules(role)) > 1:
            text += contract(f"No {role} imports another {role}", "independence")
            text += toml_list("modules", modules(role))
    return text


def out_of_role(packages: Sequence[Package]) -> Iterator[str]:
    """What import-linter cannot see."""
    roles = {package.module: package.role for package in packages}
    for package in packages:
        name, role = package.name, package.role
        if role not in MAY_IMPORT:
            yield f"{name}: the role must be one of {', '.join(MAY_IMPORT)}"
            continue
        for plugin in _misplaced_plugins(package):
            yield (
                f"{name} is a {role}, but declares a plugin ({plugin}). "
                "Move it to a provider or a consumer."
            )
        for module in sorted(package.ships & roles.keys()):
            if roles[module] not in MAY_IMPORT[role]:
                yield f"{name} is a {role}, but its Program imports the {roles[module]} {module}"


def _misplaced_plugins(package: Package) -> list[str]:
    offered = list(package.project.get("entry-points", {}).get("dsh.plugins", ()))
    if package.role in ("definition", "library"):
        return offered + [f"@{declarer}" for declarer in sorted(package.declarers)]
    # A backend may mount plugins of its own, but one that a profile can name would be a provider.
    return offered if package.role == "backend" else []
