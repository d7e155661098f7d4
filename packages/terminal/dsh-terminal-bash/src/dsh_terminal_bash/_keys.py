"""The bytes that a keyboard sends, as the terminal type `screen` describes them."""

from string import ascii_lowercase

from dsh_kernel import DshError
from dsh_terminal import Input

_ARROWS = {"up": "A", "down": "B", "right": "C", "left": "D"}
_NUMBERED = {"home": 1, "delete": 3, "end": 4, "pageup": 5, "pagedown": 6}
_NAMED = {
    "enter": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "space": " ",
    "backspace": "\x7f",
    **{name: f"\x1b[{number}~" for name, number in _NUMBERED.items()},
}
_KEYS = {
    **_NAMED,
    **{f"f{n}": f"\x1bO{letter}" for n, letter in enumerate("PQRS", 1)},
    **{f"f{n}": f"\x1b[{code}~" for n, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)},
    **{f"ctrl-{letter}": chr(n) for n, letter in enumerate(ascii_lowercase + "[\\]", 1)},
}


def encode(typed: Input, *, application_keys: bool, takes_pastes: bool) -> bytes:
    text = typed.text.replace("\r\n", "\n")
    # Typed, a tab would complete a word, and the first line's prompt would pass for the last's.
    if takes_pastes and ("\t" in text or "\n" in text.rstrip("\n")) and "\x1b" not in text:
        body = text.rstrip("\n")
        text = f"\x1b[200~{body}\x1b[201~{text[len(body) :]}"
    keys = (_key(name, application_keys) for name in typed.keys)
    return "".join([text, *keys]).encode(errors="replace")


def _key(name: str, application_keys: bool) -> str:
    key = name.lower().replace("+", "-")
    if key in _ARROWS:
        return f"\x1b{'O' if application_keys else '['}{_ARROWS[key]}"
    if key not in _KEYS:
        known = ", ".join([*_NAMED, *_ARROWS, "f1 to f12", "ctrl-a to ctrl-z"])
        message = f"There is no key {name[:40]!r}. Send characters as text, or use: {known}."
        raise DshError("UNKNOWN_KEY", message)
    return _KEYS[key]
