"""DeepSeek's own tool syntax, which some servers let through as text. It is never run."""

import re

_OPENING = re.compile(r"</?(?:｜|\Z)")
_QUOTE_OR_TAG = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|(</?｜+DSML｜[^<>\n]*>?)", re.DOTALL)


def without_markup(text: str) -> str:
    """Cut from the first tag to the last. A tag in backticks is only quoted, and stays."""
    if "DSML｜" not in text:
        return text
    tags = [match for match in _QUOTE_OR_TAG.finditer(text) if match[1]]
    return text[: tags[0].start()] + text[tags[-1].end() :] if tags else text


class MarkupGate:
    """Holds back streamed text from where a tag may begin, until the reply can be judged."""

    def __init__(self) -> None:
        self.passed = 0
        self._held = ""
        self._is_shut = False

    def admit(self, text: str) -> str:
        if self._is_shut:
            return ""
        text, self._held = self._held + text, ""
        if opening := _OPENING.search(text):
            self._is_shut = opening[0].endswith("｜")
            text, self._held = text[: opening.start()], opening[0]
        self.passed += len(text)
        return text
