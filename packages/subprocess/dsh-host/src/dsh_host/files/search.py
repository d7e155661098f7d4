"""The earlier name of `dsh_disk.search`."""

from dsh_disk.search import MAX_FILES, MAX_LINE_BYTES, MAX_MATCHES, answer

__all__ = ["MAX_FILES", "MAX_LINE_BYTES", "MAX_MATCHES", "answer"]
