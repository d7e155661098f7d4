"""A window that is too small shows only as bad answers: some servers cut a prompt in silence."""

from dsh_llm import Request


def window_warning(request: Request, window: int | None) -> str | None:
    if not window:
        return None
    schemas = sum(len(tool.description) + len(str(tool.parameters)) for tool in request.tools)
    fixed = (len(request.system) + schemas) // 4
    whole = fixed + sum(len(message.text) for message in request.messages) // 4
    # What compaction cannot shorten must leave most of the window for the work.
    if whole < window and fixed <= window // 4:
        return None
    return (
        f"{request.config.route} has a window of {window:,} tokens, and the prompt already takes "
        f"about {whole:,}. Give the server a larger one (OLLAMA_CONTEXT_LENGTH for Ollama, "
        "--ctx-size for llama.cpp), or use a smaller prompt: --profile minimal."
    )
