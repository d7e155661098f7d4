"""What a server's tools and prompts are called in dsh."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from dsh_mcp._results import Prompt

_MAX_LENGTH = 64


def tool_name(server: str, raw: str) -> str:
    """`mcp__server__tool`. One that vendors would refuse is cleaned, and kept apart by a hash."""
    cleaned = _cleaned(server, raw)
    if cleaned == f"mcp__{server}__{raw}" and len(cleaned) <= _MAX_LENGTH:
        return cleaned
    digest = hashlib.sha256(f"{server}\0{raw}".encode(errors="surrogatepass")).hexdigest()
    return f"{cleaned[:51]}_{digest[:12]}"


def by_command(server: str, prompts: Sequence[Prompt]) -> dict[str, Prompt]:
    """A person types these, so a name gets a hash only if it is too long or ambiguous."""
    counts = Counter(_cleaned(server, each.name) for each in prompts)
    named = {}
    for prompt in prompts:
        name = _cleaned(server, prompt.name)
        is_usable = counts[name] == 1 and len(name) <= _MAX_LENGTH
        named[name if is_usable else tool_name(server, prompt.name)] = prompt
    return named


def is_named_after(command: str, server: str) -> bool:
    """With another `__`, it may belong to a server whose name begins with this one's."""
    prefix = _cleaned(server, "")
    return command.startswith(prefix) and "__" not in command[len(prefix) - 1 :]


def _cleaned(server: str, raw: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{raw}")
