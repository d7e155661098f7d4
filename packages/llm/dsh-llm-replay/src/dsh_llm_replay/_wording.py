"""What a result says, apart from how this or an earlier release words it."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from dsh_spill import on_screen, unfolded

_NOTE = re.compile(
    r"\[(?:sandbox:|check:|note:|output truncated;) .*\]|\(Use offset=\d+ to continue\)"
)
_STRUCTURED = "[structured] "
_GAP = re.compile(r"\[\.\.\. [^\]]{1,40} omitted \.\.\.\]|^\[\d+ characters left out\]$")
_WORDED_BY_US = ("FS_", "INVALID_ARGS", "UNKNOWN_TOOL")
_ONCE_REFUSED = {
    "edit": ("FS_NOT_OBSERVED", "FS_STALE_VERSION"),
    "read": ("FS_NOT_REGULAR_FILE",),
}


def is_our_error(code: str | None) -> bool:
    """Whether the code says all that the text does."""
    return code is not None and code.startswith(_WORDED_BY_US)


def shows_the_same_notebook(recorded: str, now: str) -> bool:
    """As its JSON then, and as cells now. Those cannot be compared."""
    return "</path>\n<type>file</type>" in recorded and "</path>\n<type>notebook</type>" in now


def may_run_now(tool: str, code: str | None) -> bool:
    """Whether a later release may carry out a call that was refused with this code."""
    return code in ("INVALID_ARGS", "UNKNOWN_TOOL", *_ONCE_REFUSED.get(tool, ()))


def substance(text: str, recorded: str) -> str:
    """Without our notes, and without the kinds of content that the `recorded` text never had."""
    lines = unfolded(on_screen(text)).split("\n")
    if _STRUCTURED not in recorded:
        lines = [line for line in lines if not line.startswith(_STRUCTURED)]
    return "\n".join(line for line in lines if not _NOTE.fullmatch(line)).rstrip("\n")


def agree(recorded: Sequence[str], now: Sequence[str]) -> bool:
    """Whether they may be two excerpts of the same output. Each stream is cut by itself."""
    streams = zip_longest(_streams(recorded), _streams(now), fillvalue=list[str]())
    return all(_agree(_pieces(before), _pieces(after)) for before, after in streams)


def _streams(lines: Sequence[str]) -> list[list[str]]:
    at = lines.index("[stderr]") if "[stderr]" in lines else len(lines)
    return [list(lines[:at]), list(lines[at:])]


def _pieces(lines: Sequence[str]) -> list[list[str]]:
    """The runs of whole lines between gaps."""
    pieces: list[list[str]] = [[]]
    is_partial = False
    for line in lines:
        gap = _GAP.search(line)
        # A cut by size falls inside the lines on both sides of it.
        cuts_lines = gap is not None and gap[0] == line and "lines" not in line
        if gap:
            del pieces[-1][len(pieces[-1]) - cuts_lines :]
            pieces.append([])
        elif not is_partial:
            pieces[-1].append(line)
        is_partial = cuts_lines
    return pieces


def _agree(one: list[list[str]], other: list[list[str]]) -> bool:
    whole, cut = sorted((one, other), key=len)
    if len(cut) == 1:
        return whole == cut
    heads = zip(one[0], other[0], strict=False)
    tails = zip(reversed(one[-1]), reversed(other[-1]), strict=False)
    if any(a != b for a, b in (*heads, *tails)):
        return False
    rest = iter(whole[0])
    return len(whole) > 1 or all(line in rest for piece in cut for line in piece)
