def fits(pattern: str, text: str) -> bool:
    """Only `*` is special, so that a rule can hold the `?` of a URL or the `[` of a test."""
    first, *later = pattern.split("*")
    if not later:
        return pattern == text
    last, done = later.pop(), len(first)
    if not text.startswith(first):
        return False
    for piece in later:
        if (found := text.find(piece, done)) < 0:
            return False
        done = found + len(piece)
    return text.endswith(last, done)
