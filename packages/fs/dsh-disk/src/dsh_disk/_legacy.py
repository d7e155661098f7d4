"""A guess at the encoding of text that is not UTF-8.

A wrong guess shows the wrong letters. It cannot damage a file, as edits keep all other bytes.
"""

from __future__ import annotations

import codecs
import re

_DECLARED = rb"(?:coding|charset)\s*[:=]\s*[\"']?([-\w]+)"
# Stateless supersets of ASCII: in these, a splice cannot change the meaning of what follows.
_DECLARABLE = r"iso8859-\d+|cp\d{3,4}|koi8-\w|mac-\w+|gb\w+|big5\w*|euc_\w+|shift_jis"
_KANA, _HANGUL, _CYRILLIC = "[\u3041-\u30ff]", "[\uac00-\ud7a3]", "[\u0401-\u045f]"


def guess_encoding(sample: bytes) -> str:
    # Only lines beyond ASCII say anything, and a few hundred of them say enough.
    lines = [line for line in sample.split(b"\n") if not line.isascii()]
    evidence = b"\n".join(lines[:500])
    if _share("[^\ufffd]", evidence.decode("utf-8", "replace")) >= 0.5:
        return "utf-8"
    return _declared(sample[:1024], evidence) or _by_script(evidence)


def _declared(start: bytes, evidence: bytes) -> str | None:
    match = re.search(_DECLARED, start)
    try:
        name = codecs.lookup(match[1].decode()).name if match else ""
    except LookupError:
        return None
    usable = re.fullmatch(_DECLARABLE, name) and _decoded(b"az\n", name) == "az\n"
    return name if usable and _decoded(evidence, name) else None


def _by_script(data: bytes) -> str:
    for encoding in ("cp932", "euc_jp"):
        if _share(_KANA, _decoded(data, encoding)) > 0.3:
            return encoding
    # Accented letters stand alone or in pairs. Other scripts come in runs.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", data)))
    if in_runs * 3 < len(re.findall(rb"[\x80-\xff]", data)):
        return "cp1252"
    korean = _decoded(data, "euc_kr")
    if _share(_HANGUL, korean) > 0.95 and re.search(f"{_HANGUL} {_HANGUL}", korean):
        return "cp949"
    lower_case = len(re.findall(rb"[\xe0-\xff]", data))
    if lower_case > in_runs * 0.7 and _share(_CYRILLIC, _decoded(data, "cp1251")) > 0.9:
        return "cp1251"
    chinese = _decoded(data, "gbk")
    if chinese and _share("[^?]", chinese, through="gb2312") > 0.9:
        return "gbk"
    return next((name for name in ("big5", "gb18030", "cp932") if _decoded(data, name)), "cp1252")


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError:
        return ""


def _share(pattern: str, text: str, through: str = "utf-8") -> float:
    """How many of the characters beyond ASCII match, after a trip through an encoding."""
    beyond = re.sub(r"[\x00-\x7f]+", "", text).encode(through, "replace").decode(through)
    return len(re.findall(pattern, beyond)) / len(beyond) if beyond else 0.0
