"""Set-up that people have made for other products, and that dsh does not read."""

import os
from pathlib import Path

from dsh_profile import Profile
from dsh_project import repository_above, setup_files
from dsh_project.trust import named_files

__all__ = ["unused_files"]

_INSTRUCTIONS = "Move what still holds to AGENTS.md."
_SERVERS = "To use its servers, name it as file under [mcp-file] in your profile."
_SETTINGS = "Its settings go in your profile. `dsh mcp add` adds a server."
_IN_A_PROJECT = {
    **dict.fromkeys(
        (".cursorrules", ".cursor/rules", ".windsurfrules", ".clinerules"), _INSTRUCTIONS
    ),
    **dict.fromkeys(("GEMINI.md", ".github/copilot-instructions.md"), _INSTRUCTIONS),
    "AGENTS.override.md": _INSTRUCTIONS,
    **dict.fromkeys((".cursor/mcp.json", ".vscode/mcp.json"), _SERVERS),
    **dict.fromkeys((".codex/config.toml", ".gemini/settings.json", "opencode.json"), _SETTINGS),
    ".codex/hooks.json": "To run its hooks, name it as file under [hooks-codex] in your profile.",
    ".claude/output-styles": "Put yours in persona under [system-prompt].",
    ".claude-plugin": "dsh has plugins of its own kind.",
}
_AT_HOME = {
    ".claude/settings.json": "Copy its permissions to [rules] in your profile. "
    "To run its hooks, name it as file under [hooks-claude-code].",
    ".claude.json": _SERVERS,
    ".cursor/mcp.json": _SERVERS,
    ".codex/config.toml": _SETTINGS,
    ".codex/AGENTS.md": "Move what still holds to AGENTS.md in dsh's home.",
    ".codex/prompts": "Move them to commands in dsh's home.",
    ".codex/skills": "Move them to skills in dsh's home.",
}


def unused_files(workspace: Path, profile: Profile) -> dict[Path, str]:
    """Each with what to do about it."""
    found = {workspace / name: remedy for name, remedy in _IN_A_PROJECT.items()}
    found |= {Path.home() / name: remedy for name, remedy in _AT_HOME.items()}
    if root := repository_above(workspace):
        found |= dict.fromkeys(setup_files(root), f"It loads only when dsh starts in {root}.")
    used = named_files(profile)
    return {p: r for p, r in found.items() if os.path.exists(p) and os.path.realpath(p) not in used}
