"""What each distribution says about itself, and what its source shows."""

import ast
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

_DECLARERS = {"plugin", "provider", "wrapper"}


@dataclass
class Package:
    folder: Path
    project: dict[str, Any]
    groups: dict[str, Any]
    dsh: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    @property
    def role(self) -> str:
        return str(self.dsh["role"])

    @cached_property
    def nodes(self) -> list[ast.AST]:
        sources = sorted((self.folder / "src").rglob("*.py"))
        return [node for path in sources for node in ast.walk(ast.parse(path.read_bytes()))]

    @cached_property
    def imports(self) -> set[str]:
        """Top-level modules from other distributions."""
        return self._imported(self.nodes) | self.ships

    @cached_property
    def ships(self) -> set[str]:
        """Those that are imported by the script of a `dsh_portable.Program`."""
        scripts = [
            ast.parse(call.args[0].value)
            for call in self._calls("Program")
            if isinstance(call.args[0], ast.Constant) and isinstance(call.args[0].value, str)
        ]
        return self._imported(node for script in scripts for node in ast.walk(script))

    @cached_property
    def declarers(self) -> set[str]:
        """Those of the kernel's `plugin`, `provider` and `wrapper` that it imports or names."""
        found: set[str] = set()
        for node in self.nodes:
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("dsh_kernel"):
                found.update(alias.name for alias in node.names)
            elif isinstance(node, ast.Attribute) and _name_of(node.value) == "dsh_kernel":
                found.add(node.attr)
        return found & _DECLARERS

    @cached_property
    def defines(self) -> set[str]:
        return {
            node.name
            for node in self.nodes
            if isinstance(node, ast.ClassDef)
            and self.role == "definition"
            and {"Service", "Layered"} & set(_names(*node.bases))
        }

    @cached_property
    def provides(self) -> set[str]:
        """Keys given to `provider(Key)`, or with a ready service to `provided`."""
        return self._first_arguments("provider", "provided")

    @cached_property
    def uses(self) -> set[str]:
        """Names in plugins' parameters, and keys given to a scope's `get` or `find`."""
        annotations = [
            parameter.annotation
            for node in self.nodes
            if isinstance(node, ast.AsyncFunctionDef)
            and _DECLARERS & set(_names(*node.decorator_list))
            for parameter in node.args.args
            if parameter.annotation
        ]
        return set(_names(*annotations)) | self._first_arguments("get", "find")

    def _first_arguments(self, *functions: str) -> set[str]:
        firsts = (call.args[0] for call in self._calls(*functions))
        return {first.id for first in firsts if isinstance(first, ast.Name)}

    def _calls(self, *functions: str) -> list[ast.Call]:
        return [
            node
            for node in self.nodes
            if isinstance(node, ast.Call) and node.args and _name_of(node.func) in functions
        ]

    def _imported(self, nodes: Iterable[ast.AST]) -> set[str]:
        names: set[str] = set()
        for node in nodes:
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
        return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {self.module}


def _name_of(node: ast.expr) -> str | None:
    return getattr(node, "id", getattr(node, "attr", None))


def _names(*trees: ast.AST) -> Iterator[str]:
    return (node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))


def read_packages(root: Path) -> list[Package]:
    packages = []
    for path in root.glob("packages/*/dsh-*/pyproject.toml"):
        document = tomllib.loads(path.read_text(encoding="utf-8"))
        groups = document.get("dependency-groups", {})
        packages.append(Package(path.parent, document["project"], groups, document["tool"]["dsh"]))
    return sorted(packages, key=lambda package: package.name)
