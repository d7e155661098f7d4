"""Every service's methods, and the values that they pass. What each means is its docstring."""

import ast
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from importlib import import_module
from itertools import groupby

from devtools.packages import Package
from surface.markdown import code, field_names, table

_INTRODUCTION = """\
<!-- Written by tools/reference. -->
# Services

A [plugin](plugins.md) asks for a service by its class. A provider implements the abstract methods,
and the other methods lead to those. [Seams](seams.md) says who provides and uses each service.

Values are frozen. To copy one with changes, use `_replace` on a named tuple,
`dataclasses.replace` on a dataclass, and `model_copy` on a pydantic model."""


def page(packages: Sequence[Package]) -> str:
    paragraphs = [_INTRODUCTION]
    for package in packages:
        classes = {node.name: node for node in package.nodes if isinstance(node, ast.ClassDef)}
        for service in (*sorted(package.defines), *_handles(package, classes)):
            paragraphs.append(f"## {package.module}.{service}")
            paragraphs += filter(None, [_docstring(classes[service])])
            paragraphs += table(["Method", "Meaning"], _methods(classes[service]))
        values = sorted(_values(package)) if package.defines else []
        for family, each in groupby(values, key=lambda value: value[0]):
            listed = code(*(fields for _, fields in each))
            paragraphs.append(f"{family} in {code(package.module)}: {listed}.")
    return "\n\n".join(paragraphs) + "\n"


def _handles(package: Package, classes: dict[str, ast.ClassDef]) -> Iterator[str]:
    """The other abstract classes of a seam, such as a running command."""
    if package.defines:
        module = import_module(package.module)
        for name in sorted((set(module.__all__) & set(classes)) - package.defines):
            if inspect.isabstract(getattr(module, name)):
                yield name


def _methods(service: ast.ClassDef) -> Iterator[list[str]]:
    for method in service.body:
        if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef) and method.name[0] != "_":
            marks = {ast.unparse(decorator) for decorator in method.decorator_list}
            parameters = ast.unparse(method.args).removeprefix("self").removeprefix(", ")
            returns = ast.unparse(method.returns) if method.returns else "None"
            call = f": {returns}" if "property" in marks else f"({parameters}) -> {returns}"
            prefix = "async " if isinstance(method, ast.AsyncFunctionDef) else ""
            abstract = "Abstract. " if "abstractmethod" in marks else ""
            yield [code(f"{prefix}{method.name}{call}"), abstract + _docstring(method)]


def _values(package: Package) -> Iterator[tuple[str, str]]:
    """Records are left to the list of events."""
    module = import_module(package.module)
    for name in module.__all__:
        kind = getattr(module, name)
        if isinstance(kind, type) and not hasattr(kind, "ignorable") and field_names(kind):
            yield _family(kind), f"{name}({', '.join(field_names(kind))})"


def _family(kind: type) -> str:
    if issubclass(kind, tuple):
        return "Named tuples"
    return "Dataclasses" if is_dataclass(kind) else "pydantic models"


def _docstring(node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    return " ".join((ast.get_docstring(node) or "").split())
