"""HTML as Markdown, less what a reader would not see. `_converter` runs it as a program."""

import json
import re
import sys
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdownify import MarkdownConverter

MAX_TAGS = 100_000
"""More would take too long to convert."""
MAX_MEMORY = 768 << 20
MAX_CHARACTERS = 10_000_000

_UNSEEN = ("script", "style", "noscript", "template", "svg", "iframe", "object")
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def convert(form: str, url: str, body: str) -> str:
    """`form` is "markdown" or "text"."""
    pieces = body.split("<", MAX_TAGS)
    cut = "\n\n[The rest of the page is too long to convert.]" if len(pieces) > MAX_TAGS else ""
    # The opening stops a page that is only an address from being taken for a mistake.
    html = "<html>" + "<".join(pieces[:MAX_TAGS])
    try:
        soup = BeautifulSoup(html, "html.parser")
    except ParserRejectedMarkup:
        return html + cut
    for tag in soup.find_all(True):
        if _is_unseen(tag):
            tag.extract()
        for key in tag.attrs.keys() & {"href", "src"}:
            tag[key] = _absolute(url, str(tag[key]))
    converter = MarkdownConverter(
        heading_style="ATX", escape_asterisks=False, escape_underscores=False
    )
    try:
        text = converter.convert_soup(soup) if form == "markdown" else soup.get_text("\n")
    except (RecursionError, ValueError):
        text = soup.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip() + cut


def _is_unseen(tag: Tag) -> bool:
    style = str(tag.get("style", ""))
    return tag.name in _UNSEEN or tag.has_attr("hidden") or bool(_HIDING.search(style))


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        if (target := urljoin(base, link)).startswith(("http:", "https:", "mailto:")):
            return target
    return ""


def _main() -> None:
    form, url, body, seconds = json.load(sys.stdin.buffer)
    if sys.platform != "win32":
        import resource

        limits = (resource.RLIMIT_CORE, 0), (resource.RLIMIT_CPU, seconds)
        for kind, most in (*limits, (resource.RLIMIT_AS, MAX_MEMORY)):
            with suppress(ValueError, OSError):  # A lower one is set, or the system has none.
                resource.setrlimit(kind, (most, most))
    if len(text := convert(form, url, body)) > MAX_CHARACTERS:
        sys.exit(1)
    sys.stdout.buffer.write(text.encode(errors="surrogatepass"))


if __name__ == "__main__":
    _main()
