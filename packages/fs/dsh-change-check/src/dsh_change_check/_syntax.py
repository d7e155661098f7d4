"""Whether a text parses as the language that its name suggests. Nothing in it is run."""

import json
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

Check = Callable[[str], str | None]
"""Gives the first error, with its line."""

_MAX_DOTS = 200
_WITH_COMMENTS = r"(?m)(?:^|\s)(?://|/\*)|,\s*[}\]]"
_LENIENT_JSON = (
    r"[tj]sconfig|\.vscode|\.zed|devcontainer|eslint|babel|deno|biome|turbo|settings|rc\."
)


def check_for(path: PurePath) -> Check | None:
    suffix = path.suffix.lower()
    if suffix == ".json" and re.search(_LENIENT_JSON, "/".join(path.parts[-2:])):
        return lambda text: None if re.search(_WITH_COMMENTS, text) else _json(text)
    return _CHECKS.get(suffix)


def _python(text: str) -> str | None:
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        # The project's Python may be newer, and know more syntax.
        return f"line {error.lineno}: {error.msg} (by Python 3.{sys.version_info.minor})"
    return None


def _json(text: str) -> str | None:
    try:
        json.loads(text or "0", parse_int=str)
    except json.JSONDecodeError as error:
        return f"line {error.lineno}: {error.msg}"
    return None


def _toml(text: str) -> str | None:
    import tomllib

    if any(line.count(".") > _MAX_DOTS for line in text.split("\n")):
        return None  # tomllib takes quadratic time and memory in the parts of a dotted key.
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        return str(error)
    return None


def _yaml(text: str) -> str | None:
    import yaml

    if re.search(r"(?<!\$)\{\{|\{%|<%", text):
        return None  # A template is no YAML until it is filled in.
    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.MarkedYAMLError as error:
        return f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except yaml.YAMLError:
        pass
    return None


def _by_grammar(language: str, text: str) -> str | None:
    from tree_sitter import Language

    from dsh_bash_syntax.parsing import parse_cheaply

    known = text
    for pattern, plainer in _UNKNOWN_TO_GRAMMARS.get(language, ()):
        known = re.sub(pattern, plainer, known)
    node = parse_cheaply(Language(_grammar(language)), known.encode(errors="replace"))
    if not (node and node.has_error):
        return None
    while wrong := next((child for child in node.children if child.has_error), None):
        node = wrong
    row = node.start_point[0]
    what = f"{node.type!r} is missing in" if node.is_missing else "it cannot be parsed from"
    line = text.split("\n")[row].strip()
    return f"line {row + 1}: {what} `{line:.120}` (by tree-sitter, which can be wrong)"


def _grammar(language: str) -> object:
    match language:
        case "bash":
            from tree_sitter_bash import language as load
        case "go":
            from tree_sitter_go import language as load
        case "javascript":
            from tree_sitter_javascript import language as load
        case "rust":
            from tree_sitter_rust import language as load
        case "tsx":
            from tree_sitter_typescript import language_tsx as load
        case _:
            from tree_sitter_typescript import language_typescript as load
    return load()


_IN_SCRIPTS = (
    ("&", "|"),  # Bare in JSX's text. As operators, the two parse alike.
    (r"\bimport\((['\"])[^'\"\n]*\1\)", "X"),
    (r"\bexport type \*", "export *"),
    (r"(?<=['\"]) (?:with|assert) \{ ?type: ['\"]\w+['\"] ?\}", ""),
)
_UNKNOWN_TO_GRAMMARS = {
    **dict.fromkeys(("javascript", "tsx", "typescript"), _IN_SCRIPTS),
    "bash": ((r"(?<=[ (])\d+#\$", "$"), ("<>", ">")),
    "rust": ((r"\bunsafe extern\b", "extern"), (r"\bsafe (?=fn|static)", "")),
}
"""Valid syntax that a grammar lacks, and something like it that the grammar has."""
_GRAMMARS = {
    "bash": ".sh .bash",
    "go": ".go",
    "javascript": ".js .jsx .mjs .cjs",
    "rust": ".rs",
    "tsx": ".tsx",
    "typescript": ".ts .mts .cts",
}
_CHECKS: dict[str, Check] = {
    **{end: partial(_by_grammar, name) for name, ends in _GRAMMARS.items() for end in ends.split()},
    **dict.fromkeys((".py", ".pyi"), _python),
    **dict.fromkeys((".json", ".ipynb"), _json),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".toml": _toml,
}
