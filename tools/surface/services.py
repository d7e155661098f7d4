"""Every service's methods, and the values that they pass. What each means is its docstring."""

import ast
from collections.abc import Iterator, Sequence
from importlib import import_module

from devtools.packages import Package
from surface.markdown import code, field_names, table

_INTRODUCTION = """\
<!-- Written by tools/reference. -->
# Services

A [plugin](plugins.md) asks for a service by its class. A provider implements the abstract methods,
and a wrapper overrides any of them. [Seams](seams.md) says who provides and uses each service."""


def page(packages: Sequence[Package]) -> str:
    paragraphs = [_INTRODUCTION]
    for package in packages:
        classes = {node.name: node for node in package.nodes if isinstance(node, ast.ClassDef)}
        for service in sorted(package.defines):
            paragraphs.append(f"## {package.module}.{service}")
            paragraphs += filter(None, [_docstring(classes[service])])
            paragraphs += table(["Method", "Meaning"], _methods(classes[service]))
        if package.defines and (values := list(_values(package))):
            paragraphs.append(f"Values in {code(package.module)}: {code(*values)}.")
    return "\n\n".join(paragraphs) + "\n"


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


def _values(package: Package) -> Iterator[str]:
    """Records are left to the list of events."""
    module = import_module(package.module)
    for name in module.__all__:
        kind = getattr(module, name)
        if isinstance(kind, type) and not hasattr(kind, "ignorable") and field_names(kind):
            yield f"{name}({', '.join(field_names(kind))})"


def _docstring(node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    return " ".join((ast.get_docstring(node) or "").split())
