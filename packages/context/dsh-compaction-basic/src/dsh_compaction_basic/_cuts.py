"""What to shorten, and where to cut. Sizes are guessed tokens."""

from collections.abc import Sequence

from dsh_llm import Message, Text, message_tokens, text_tokens

SHORTEST_RESULT = 64


def step_starts(messages: Sequence[Message]) -> list[int]:
    """A step is its input, the model's answer and the results of that answer's calls."""
    return [
        index
        for index, message in enumerate(messages)
        if message.role != "tool"
        and (index == 0 or messages[index - 1].role != "user" or message.source.kind == "user")
    ]


def choose_cut(messages: Sequence[Message], keep: int) -> int:
    """Where the newest steps that fit into `keep` begin. The last step always counts as one."""
    cut, size = len(messages), 0
    for start in reversed(step_starts(messages)):
        size += message_tokens(messages[start:cut])
        if size > keep and cut < len(messages):
            break
        cut = start
    return cut


def shorten(text: str, tokens: int) -> str:
    """The start and the end of `text`, in about that many tokens."""
    if (size := text_tokens(text)) <= tokens:
        return text
    length = len(text) * tokens // size
    while True:
        head, tail = text[: length * 4 // 5], text[len(text) - length // 5 :]
        if text_tokens(head + tail) <= tokens:
            left_out = len(text) - len(head) - len(tail)
            return f"{head}\n[{left_out} characters left out to fit the context]\n{tail}"
        length = length * 3 // 4


def prune(messages: Sequence[Message], limit: int) -> list[Message]:
    """Tool results over `limit` shrink to five eighths of it. Other messages stay themselves."""
    return [_pruned(message, max(limit, SHORTEST_RESULT)) for message in messages]


def _pruned(message: Message, limit: int) -> Message:
    if message.role != "tool" or text_tokens(message.text) <= limit:
        return message
    others = (block for block in message.content if not isinstance(block, Text))
    content = (Text(text=shorten(message.text, limit * 5 // 8)), *others)
    # Built anew for a new id: adapters cache what they send by it.
    return Message(
        role="tool",
        content=content,
        source=message.source,
        tool_call_id=message.tool_call_id,
        is_error=message.is_error,
    )


def squeeze(step: Sequence[Message], limit: int) -> list[Message]:
    """Shorten the largest results until the whole fits, or they can get no shorter."""
    squeezed, each = list(step), limit
    while message_tokens(squeezed) > limit and each >= SHORTEST_RESULT:
        squeezed, each = prune(step, each), each * 3 // 4
    return squeezed
