"""What the pages share. Each is one file, which loads nothing and runs nothing."""

from collections.abc import Iterable
from html import escape

_HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_STYLE = """\
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 96rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1.5rem 0; white-space: nowrap }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #8884; text-align: left }
"""


def head(title: str, style: str) -> str:
    return f"{_HEAD}<title>{title}</title>\n<style>\n{_STYLE}{style}</style>\n<h1>{title}</h1>\n"


def cells(tag: str, values: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)
