"""From an answer's bytes to text."""

import codecs
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from dsh_web import Page, WebError

if TYPE_CHECKING:
    from dsh_web_http.exchange import Reply

_TEXT = r"|text/.+|application/(.+\+)?(json|xml|javascript|yaml|toml|x-yaml|x-ndjson)"
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARED = r"""(?i)<(?:meta[^<>]+charset|\?xml[^<>]+encoding)\s*=\s*["']?([\w-]+)"""
_AS_BROWSERS_READ = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
_NOT_CHARSETS = ("ascii", "idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7")


def read_page(url: str, reply: "Reply") -> Page:
    content_type = reply.headers.get("content-type", "").lower()
    media = content_type.partition(";")[0].strip()
    text = _decode(reply.body, content_type) if re.fullmatch(_TEXT, media) else None
    if text is None or "\0" in text[:1024]:
        message = f"The answer is not text (HTTP {reply.status}, {media[:80] or 'no type'})."
        raise WebError("WEB_UNSUPPORTED_CONTENT_TYPE", message)
    is_html = "html" in media if media else re.match(r"(?i)\s*<(!doctype html|html)", text)
    return Page(url, reply.status, "html" if is_html else "text", text)


def _decode(body: bytes, content_type: str) -> str:
    """A byte order mark wins, then the header, then the document's own word, then a guess."""
    for mark, encoding in _MARKS.items():
        if body.startswith(mark):
            return body.decode(encoding, "replace")
    labels = re.findall(r"""charset\s*=\s*["']?([\w-]+)""", content_type)
    for label in labels + re.findall(_DECLARED, body[:4096].decode("latin-1")):
        with suppress(LookupError, UnicodeError):
            if (name := codecs.lookup(label).name) not in _NOT_CHARSETS:
                return body.decode(_AS_BROWSERS_READ.get(name, name), "replace")
    with suppress(UnicodeDecodeError):
        return body.decode()
    from charset_normalizer import from_bytes

    guess = from_bytes(body).best()
    return body.decode(guess.encoding if guess else "cp1252", "replace")
