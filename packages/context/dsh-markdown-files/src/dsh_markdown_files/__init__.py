"""The Markdown files that set an agent up: their folders, front matter and `@file` mentions."""

from dsh_markdown_files._document import Document, DocumentError, parse_document
from dsh_markdown_files._findings import unused_keys
from dsh_markdown_files._folders import DocumentReader, Place, Project, Unusable
from dsh_markdown_files._mentions import (
    Mentioned,
    MentionReader,
    is_a_path,
    mentions,
    secrecy_of,
    tidied,
)

__all__ = [
    "Document",
    "DocumentError",
    "DocumentReader",
    "MentionReader",
    "Mentioned",
    "Place",
    "Project",
    "Unusable",
    "is_a_path",
    "mentions",
    "parse_document",
    "secrecy_of",
    "tidied",
    "unused_keys",
]
