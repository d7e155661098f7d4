"""A window that is too small shows only as bad answers: some servers cut a prompt in silence."""

from dsh_llm import Request, fixed_tokens, message_tokens


def window_warning(request: Request, window: int | None) -> str | None:
    if not window:
        return None
    fixed = fixed_tokens(request.system, request.tools)
    whole = fixed + message_tokens(request.messages)
    # What compaction cannot shorten must leave most of the window for the work.
    if whole < window and fixed <= window // 4:
        return None
    return (
        f"{request.config.route} has a window of {window:,} tokens, and the prompt already takes "
        f"about {whole:,}. Give the server a larger one (OLLAMA_CONTEXT_LENGTH for Ollama, "
        "--ctx-size for llama.cpp), or use a smaller prompt: --profile minimal."
    )
