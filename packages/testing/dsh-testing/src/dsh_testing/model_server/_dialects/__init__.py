"""The dialects of Chat Completions. Those with many rules of their own have a module each."""

from dsh_testing.model_server._chat import Dialect, counts
from dsh_testing.model_server._dialects.gemini import GEMINI
from dsh_testing.model_server._dialects.groq import GROQ
from dsh_testing.model_server._dialects.mistral import MISTRAL
from dsh_testing.model_server._dialects.openrouter import OPENROUTER
from dsh_testing.model_server._gpt import gpt_named
from dsh_testing.model_server._seen import Wire
from dsh_testing.model_server._steps import in_pieces

_NULL_DETAILS = {
    "prompt_tokens_details": {"cached_tokens": None},
    "completion_tokens_details": {"reasoning_tokens": None},
}
# What a client must get by with on a server that it knows nothing about.
_COMPATIBLE = Dialect(
    system_roles=("system",),
    takes_null_content=False,
    past_reasoning=lambda message: message.get("reasoning_content"),
    opening={"content": None, "reasoning_content": ""},
    reasoning=lambda text, _: [{"reasoning_content": piece} for piece in in_pieces(text)],
    usage=lambda usage: {"usage": _NULL_DETAILS | counts(usage)},
)
_OLLAMA = Dialect(
    system_roles=("system",),
    past_reasoning=lambda message: message.get("reasoning"),
    reasoning=lambda text, _: [{"content": "", "reasoning": piece} for piece in in_pieces(text)],
    calls="whole",
)
_DIALECTS: dict[Wire, Dialect] = {
    "openai": _COMPATIBLE,
    "gemini": GEMINI,
    "openrouter": OPENROUTER,
    "mistral": MISTRAL,
    "groq": GROQ,
    "ollama": _OLLAMA,
}


def dialect_of(wire: Wire, model: str) -> Dialect:
    if wire == "openai" and (gpt := gpt_named(model)):
        return Dialect(check=gpt.check_chat)
    return _DIALECTS[wire]
