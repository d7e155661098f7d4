import json

_TELLING = ("command", "pattern", "file_path", "url", "query", "question", "description", "name")


def call_gist(arguments: str) -> str:
    """The argument that says most about a tool call, or else all of them."""
    try:
        parsed = json.loads(arguments)
    except (RecursionError, ValueError):
        return arguments
    if not isinstance(parsed, dict):
        return arguments
    everything = ", ".join(f"{name}: {value}" for name, value in parsed.items())
    return str(next((parsed[name] for name in _TELLING if name in parsed), everything))
