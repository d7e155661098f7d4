"""Which server answers for which file."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, JsonValue, StringConstraints

from dsh_kernel import Config, Secret, reveal
from dsh_lsp import LspError
from dsh_subprocess import ExecutableNotFoundError, Subprocess

Extension = Annotated[str, StringConstraints(pattern=r"^\.[^./\\]+$", to_lower=True)]


class ServerConfig(Config):
    command: str = Field(min_length=1)
    """A name on the world's PATH, or an absolute path."""
    args: list[str] = Field(default_factory=list)
    """For `command`."""
    env: dict[str, Secret] = Field(default_factory=dict)
    """For `command`."""
    extension_to_language: dict[Extension, str] = Field(min_length=1)
    """The files that it serves, such as `{ ".rb" = "ruby" }`."""
    initialization_options: JsonValue = None
    """Sent when the server starts."""
    configuration: dict[str, JsonValue] = Field(default_factory=dict)
    """The server's own settings."""

    def environment(self) -> dict[str, str]:
        return {name: reveal(value) for name, value in self.env.items()}


class LspConfig(Config):
    servers: dict[str, ServerConfig] = Field(default_factory=dict)
    """The first that claims an extension gets it, ahead of the common servers."""
    discover: bool = True
    """Whether to look for the common servers on the world's PATH."""
    timeout: float = Field(default=60, gt=0, le=300)
    """Seconds for one call, the server's start included."""
    diagnostics_wait: float = Field(default=20, gt=0)
    """Seconds to wait for a server to publish diagnostics."""
    idle_timeout: float = Field(default=600, gt=0)
    """Seconds after which an unused server stops."""
    grace: float = Field(default=2, gt=0, le=30)
    """Seconds for a server to answer after a timeout, or to leave when asked."""


_PYTHON = {".py": "python", ".pyi": "python"}
_C = {".c": "c"} | dict.fromkeys((".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"), "cpp")
_TYPESCRIPT = {
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    ".tsx": "typescriptreact",
    ".jsx": "javascriptreact",
}
_COMMON: Mapping[str, dict[str, str]] = {
    "basedpyright-langserver --stdio": _PYTHON,
    "pyright-langserver --stdio": _PYTHON,
    "ty server": _PYTHON,
    "pylsp": _PYTHON,
    "jedi-language-server": _PYTHON,
    "typescript-language-server --stdio": _TYPESCRIPT,
    "clangd --log=error": _C,
    "gopls": {".go": "go"},
    "rust-analyzer": {".rs": "rust"},
    "lua-language-server": {".lua": "lua"},
    "zls": {".zig": "zig"},
}


async def find_server(
    config: LspConfig, processes: Subprocess, extension: str
) -> tuple[str, ServerConfig]:
    """Its name, and its settings with the command as an absolute path."""
    for name, server in config.servers.items():
        if extension in server.extension_to_language:
            try:
                return name, await _resolved(server, processes)
            except ExecutableNotFoundError as error:
                raise LspError("LSP_UNAVAILABLE", f"[lsp.servers.{name}] {error}") from None
    missing = []
    for line, languages in _COMMON.items():
        if config.discover and extension in languages:
            command, *args = line.split()
            server = ServerConfig(command=command, args=args, extension_to_language=languages)
            try:
                return command, await _resolved(server, processes)
            except ExecutableNotFoundError:
                missing.append(command)
    files = f"{extension} files" if extension else "files without an extension"
    remedy = f"put {' or '.join(missing)} on PATH, or " if missing else ""
    raise LspError(
        "LSP_UNAVAILABLE",
        f"There is no language server for {files}, so search the text instead. "
        f"The user can {remedy}add one to the profile under [lsp.servers].",
    )


async def _resolved(server: ServerConfig, processes: Subprocess) -> ServerConfig:
    command = await processes.resolve_executable(server.command, server.environment())
    return server.model_copy(update={"command": command})
