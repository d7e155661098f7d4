"""What may differ between two runs of the same work."""

import re
from collections.abc import Sequence

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from dsh_llm import Image, Message, Request
from dsh_llm_replay._wording import agree, substance

_TEMP = r"(?<![\w./+@-])/(?:[\w./+@-]*/)?dsh-[0-9a-f]{10}/[0-9a-f]{10}\b"
_SPILL = r"\b(?:output|search)-[0-9a-f]{12,24}\.(?:log|txt)\b"
_MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_VOLATILE = {
    "<temp>": _TEMP,
    "<spill>": _SPILL,
    "<session>": r"\b\d{8}-\d{6}-[0-9a-f]{8}\b",
    "<time>": r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?"
    rf"|\b(?:{_MONTH}) +\d\d? \d\d:\d\d(?::\d\d)?",
    "<duration>": r"(?<![\w.])(?:\d+m)?\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?)\b",
    "<address>": r"(?<= at )0x[0-9a-fA-F]{8,16}\b",
}
_SHOWN_LINES, _SHOWN_CHARACTERS = 6, 200


class Normalizer:
    """Carries the recording's names for things over to this run, and compares what is left."""

    def __init__(self, ignore: Sequence[re.Pattern[str]]) -> None:
        self._aliases: dict[str, str] = {}
        self._masks = [(re.compile(pattern), mask) for mask, pattern in _VOLATILE.items()]
        self._masks += [(pattern, "<ignored>") for pattern in ignore]

    def alias(self, recorded: str, now: str | None) -> None:
        if now and len(recorded) > 1:
            self._aliases[recorded] = now

    def arguments_for(self, request: Request, arguments: str) -> str:
        """Or else a call would work on the recording's workspace, and not on this one."""
        for temp in set(re.findall(_TEMP, arguments)) - self._aliases.keys():
            told = (request.system, *(message.text for message in request.messages))
            self.alias(temp, next((m[0] for text in told if (m := re.search(_TEMP, text))), None))
        try:
            parsed = from_json(arguments)
        except ValueError:
            return arguments
        translated = self._translate_all(parsed)
        return arguments if translated == parsed else to_json(translated).decode()

    def difference(
        self, recorded: Message, now: Message, *, any_order: bool = False, saved: str = ""
    ) -> str | None:
        """The lines from the first that differs. `saved` names the files that have the output."""
        before, after = (
            self._lines(recorded, substance(self._translate(recorded.text), recorded.text)),
            self._lines(now, substance(now.text, recorded.text)),
        )
        if any_order:
            before, after = sorted(before), sorted(after)
        if before == after or agree(before, after):
            for pattern in (_TEMP, _SPILL):
                names = (
                    re.findall(pattern, text) for text in (recorded.text, f"{now.text} {saved}")
                )
                for old, new in zip(*names, strict=False):
                    self.alias(old, new)
            return None
        start = _common(before, after)
        end = _common(before[start:][::-1], after[start:][::-1])
        before, after = before[start : len(before) - end], after[start : len(after) - end]
        skip = max(0, _common(before[0], after[0]) - 80) if before and after else 0
        return "\n".join([*_shown("-", before, skip), *_shown("+", after, skip)])

    def _lines(self, message: Message, text: str) -> list[str]:
        for pattern, mask in self._masks:
            text = pattern.sub(mask, text)
        lines = text.split("\n")
        images = (each.attachment for each in message.content if isinstance(each, Image))
        lines += [f"(image {image.attachment_id})" for image in images]
        return [*lines, "(the call failed)"] if message.is_error else lines

    def _translate(self, text: str) -> str:
        if not self._aliases:
            return text
        names = "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True)))
        whole = rf"(?<![\w.-])(?:{names})(?![\w-]|\.\w)"
        return re.sub(whole, lambda found: self._aliases[found[0]], text)

    def _translate_all(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: self._translate_all(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._translate_all(member) for member in value]
        return self._translate(value) if isinstance(value, str) else value


def _common(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _shown(sign: str, lines: Sequence[str], skip: int) -> list[str]:
    kept = [f"…{lines[0][skip:]}", *lines[1:]] if skip else lines
    shown = [
        f"{sign} {line[:_SHOWN_CHARACTERS]}".replace("\r", "\\r") for line in kept[:_SHOWN_LINES]
    ]
    return [*shown, f"{sign} ({more} more lines)"] if (more := len(lines) - len(shown)) else shown
