"""Rich text as a tree, from which the page builds elements. No markup is ever sent."""

from collections.abc import Iterable
from typing import TypeAlias

Element: TypeAlias = tuple[str, dict[str, object], list["Node"]]
"""A tag, its properties and its children. The page knows a fixed set of the first two."""
Node: TypeAlias = str | Element


def element(tag: str, children: Iterable[Node] = (), **properties: object) -> Element:
    return tag, properties, list(children)


def link(address: str, children: Iterable[Node] = ()) -> Element:
    """Only an address on the web, or of mail, can be followed. Any other is just named."""
    if address.lower().startswith(("http://", "https://", "mailto:")):
        return element("a", children, href=address, title=address)
    return element("a", children, title=address)
