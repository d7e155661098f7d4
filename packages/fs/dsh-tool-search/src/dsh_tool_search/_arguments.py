"""What `glob` and `grep` take."""

from typing import Literal

from pydantic import Field

from dsh_tools import Arguments, ToolArgs

_MAX_CONTEXT = 1000
_SUFFIXES = {
    **{name: name for name in ("css", "go", "java", "json", "lua", "php", "sql", "swift", "toml")},
    **{name: name for name in ("dart", "jsx", "scala", "svelte", "tsx", "txt", "vue", "xml")},
    **dict.fromkeys(("py", "python"), "{py,pyi}"),
    **dict.fromkeys(("js", "javascript"), "{js,jsx,mjs,cjs,vue}"),
    **dict.fromkeys(("ts", "typescript"), "{ts,tsx,mts,cts}"),
    **dict.fromkeys(("rs", "rust"), "rs"),
    **dict.fromkeys(("rb", "ruby"), "{rb,gemspec}"),
    **dict.fromkeys(("cs", "csharp"), "cs"),
    **dict.fromkeys(("md", "markdown"), "{md,mdx,markdown}"),
    **dict.fromkeys(("sh", "bash"), "{sh,bash,zsh}"),
    **dict.fromkeys(("yaml", "yml"), "{yaml,yml}"),
    "c": "{c,h}",
    "cpp": "{cc,cpp,cxx,h,hh,hpp,hxx}",
    "html": "{html,htm}",
    "kotlin": "{kt,kts}",
}


def _files_of_type(name: object, _: Arguments) -> Arguments:
    if str(name) not in _SUFFIXES:
        raise ValueError("this kind of file is unknown. Give include instead, like *.{ts,tsx}")
    return {"also": f"*.{_SUFFIXES[str(name)]}"}


def _mode(name: object, _: Arguments) -> Arguments:
    return {"mode": "files"} if name == "files_with_matches" else {}


def _ignoring_case(sensitive: object, _: Arguments) -> Arguments:
    if not isinstance(sensitive, bool):
        raise ValueError("it must be true or false")
    return {"ignore_case": not sensitive}


class GlobArgs(ToolArgs, spellings={"glob": "pattern", "head_limit": "limit"}):
    pattern: str = Field(min_length=1, description="Like *.py (any depth) or src/**/*.{ts,tsx}")
    path: str = "."
    offset: int = Field(default=0, ge=0)
    limit: int | None = Field(default=None, ge=0)


class GrepArgs(
    ToolArgs,
    spellings={
        "query": "pattern",
        "glob": "include",
        "type": _files_of_type,
        "-i": "ignore_case",
        "case_insensitive": "ignore_case",
        "case_sensitive": _ignoring_case,
        "-n": None,  # Lines are always numbered.
        "-A": "after",
        "-B": "before",
        "-C": "context",
        "output_mode": "mode",
        "mode": _mode,
        "head_limit": "limit",
    },
):
    pattern: str = Field(min_length=1)
    path: str = "."
    include: str | None = Field(default=None, description="One glob, like *.{ts,tsx}")
    also: str | None = None
    """A second glob that a file must match."""
    ignore_case: bool | None = None
    context: int | None = Field(default=None, ge=0, le=_MAX_CONTEXT)
    before: int | None = Field(default=None, ge=0, le=_MAX_CONTEXT)
    after: int | None = Field(default=None, ge=0, le=_MAX_CONTEXT)
    mode: Literal["content", "files", "count"] | None = None
    multiline: bool | None = None
    offset: int = Field(default=0, ge=0)
    limit: int | None = Field(default=None, ge=0)
