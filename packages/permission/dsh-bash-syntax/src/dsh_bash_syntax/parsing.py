"""Parsing with tree-sitter at a bounded cost. Some short texts would take minutes, or gigabytes."""

import time

from tree_sitter import Language, Node, Parser

__all__ = ["MAX_PIPES", "parse_cheaply"]

MAX_PIPES = 2000
"""In bash. A syntax error after a pipeline takes memory as the square of the pipeline's length."""
_CHUNK_BYTES, _SPARE_CHUNKS, _MAX_PASSES = 256, 20_000, 8
_ALWAYS_CHEAP_BYTES = 1000
_MAX_CPU_SECONDS = 2


def parse_cheaply(language: Language, source: bytes) -> Node | None:
    """The root of the tree, or `None` for a text that would cost too much."""
    if language.name == "bash" and source.count(b"|") > MAX_PIPES:
        return None
    if len(source) > _ALWAYS_CHEAP_BYTES and _is_costly(language, source):
        return None
    return Parser(language).parse(source).root_node


def _is_costly(language: Language, source: bytes) -> bool:
    """A trial, which ends the text early if the parser takes too long or rereads too much.

    A scanner may look to the end from every token, and recovering from errors may be quadratic.
    """
    deadline = time.thread_time() + _MAX_CPU_SECONDS
    left = _SPARE_CHUNKS + _MAX_PASSES * len(source) // _CHUNK_BYTES

    def read(start: int, _: object) -> bytes:
        nonlocal left
        left = left - 1 if time.thread_time() < deadline else 0
        return source[start : start + _CHUNK_BYTES] if left > 0 else b""

    Parser(language).parse(read)
    return left <= 0
