"""Claude's signatures, which tie a thinking block to all that came before it."""

from dsh_testing.model_server._claude import Claude
from dsh_testing.model_server._seen import Json, digest, require

_CHANGES = (
    "The `system` prompt differs from the one this block was created with.",
    "The `tools` differ from those this block was created with.",
    "An earlier message differs from the one this block was created with.",
    "The thinking block before it is not the one this block was created with.",
)


class Prefix:
    """A conversation, fed in order."""

    def __init__(self, claude: Claude, system: list[Json], tools: list[Json]) -> None:
        self._claude = claude
        self._system = digest(*map(_unmarked, system))
        self._tools = digest(*map(_unmarked, tools))
        self._messages = ""
        self._last_signature = ""

    def add(self, role: str, block: Json) -> None:
        """Anything but thinking."""
        if self._claude.binds_thinking:
            self._messages = digest(self._messages, role, _unmarked(block))

    def sign(self, thinking: str) -> str:
        ties = self._ties() if self._claude.binds_thinking else []
        return "+".join([self._seal(thinking, ties), *ties])

    def check(self, thinking: str, signature: str, where: str) -> None:
        complaint = f"{where}: Invalid `signature` in `thinking` block"
        seal, *ties = signature.split("+")
        require(seal == self._seal(thinking, ties), complaint)
        # The oldest blocks may be left out, but not one that lay between two that are kept.
        changes = _CHANGES if self._last_signature else _CHANGES[:-1]
        for then, now, change in zip(ties, self._ties(), changes, strict=False):
            bound = "The block is bound to a different conversation. Remove the block."
            require(then == now, f"{complaint}. {bound} {change}")
        self._last_signature = signature

    def _ties(self) -> list[str]:
        return [self._system, self._tools, self._messages, digest(self._last_signature)]

    def _seal(self, thinking: str, ties: list[str]) -> str:
        return digest(self._claude.line, self._claude.version, thinking, ties)


def _unmarked(block: Json) -> Json:
    """Cache marks move from one request to the next."""
    plain = {key: value for key, value in block.items() if key != "cache_control"}
    if isinstance(content := plain.get("content"), str):
        plain["content"] = [{"type": "text", "text": content}]
    elif content:
        plain["content"] = [_unmarked(part) for part in content]
    return plain
