from collections.abc import Iterable


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(word[:200], names, 1):
        return f'Did you mean "{close[0]}"?'
    return f"The choices are: {', '.join(names)}." if names else "It takes none."
