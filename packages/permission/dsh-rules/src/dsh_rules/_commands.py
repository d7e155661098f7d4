"""Patterns of commands. One that allows is read to the letter, and one that forbids generously."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from dsh_bash_syntax import SOME_TEXT, SOME_WORDS, is_known, program_name
from dsh_rules._wildcards import fits

_BETWEEN = "\x1f"
_LETTERS = re.compile(r"-[A-Za-z]+")
_TOKEN = re.compile(r"""(?:[^\s;&|<>'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")++|[;&|]+|\S""")
_VALUED = {
    "git": ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
}
"""The options that take a value before a subcommand. For another program, any option may."""


class CommandPattern(NamedTuple):
    words: tuple[str, ...]

    def spells(self, words: Sequence[str]) -> bool:
        """Whether these are the very words. What is not known yet fits only a `*`."""
        text = _BETWEEN.join(word.replace(_BETWEEN, SOME_TEXT) for word in words)
        forms = (self.words, self.words[:-1]) if self.words[-1] == "*" else (self.words,)
        return any(fits(_BETWEEN.join(form), text) for form in forms)

    def covers(self, words: Sequence[str], *, perhaps: bool = False) -> bool:
        """Whether it is this command, wherever the program lies and however options are placed.

        With `perhaps`, whether it could be, once the unknown words are known.
        """
        wanted, name = program_name(self.words[0]), program_name(words[0])
        pattern, arguments = self.words[1:], words[1:]
        if self.spells(words) or CommandPattern((wanted or "/", *pattern)).spells(
            [name, *arguments]
        ):
            return not (wanted == "*" and "/" in self.words[0]) or self.spells(words)
        if (wanted == "*" and "/" in self.words[0]) or not fits(wanted, name):
            return False
        options = [each for each in pattern if each.startswith("-")]
        operands = [each for each in pattern if not each.startswith("-")]
        if self.words[-1].endswith("*"):
            operands.append("*")
        return all(_has_option(each, arguments, perhaps) for each in options) and _has_operands(
            operands, arguments, _VALUED.get(name), perhaps, ends_in_options=bool(options)
        )


def command_patterns(text: str) -> tuple[CommandPattern, ...]:
    """One for each command in `text`. Claude Code's `:*` is a last word of `*`."""
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(re.sub(r":\*$", " *", text)):
        if token in ("<", ">"):
            raise ValueError("a pattern cannot hold a redirection. Use deny_write for a path")
        if token in ("'", '"', "\\"):
            raise ValueError(f"its {token} is not closed")
        if token[0] in ";&|":
            commands.append([])
        else:
            commands[-1] += shlex.split(token)
    if not all(commands):
        raise ValueError("a command is missing from it")
    if any(re.match(r"\w+=", words[0]) for words in commands):
        raise ValueError("a pattern starts with the program. Leave out the variable")
    return tuple(CommandPattern(tuple(words)) for words in commands)


def _has_option(option: str, words: Sequence[str], perhaps: bool) -> bool:
    if any(_is(option, word, perhaps) or fits(f"{option}=*", word) for word in words):
        return True
    # A longer one, such as find's -delete, is a name and not a row of letters.
    if not (_LETTERS.fullmatch(option) and len(option) <= 4):
        return False
    if perhaps and any(_is("-*", word, True) for word in words if not is_known(word)):
        return True
    return set(option) <= set("".join(filter(_LETTERS.fullmatch, words)))


def _has_operands(
    operands: Sequence[str],
    words: Sequence[str],
    valued: Sequence[str] | None,
    perhaps: bool,
    *,
    ends_in_options: bool,
) -> bool:
    """`reached` holds each number of operands that the words so far can stand for."""
    reached, before = _past_stars(operands, {0}), ""
    for word in words:
        if perhaps and SOME_WORDS in word and reached:
            return True
        is_option = word.startswith(("-", SOME_TEXT) if perhaps else "-")
        may_be_value = before.startswith(("-", SOME_TEXT) if perhaps else "-") and "=" not in before
        after: set[int] = set()
        for count in reached:
            is_before_subcommand = valued is not None and count == 0 and is_known(before)
            is_value = before in (valued or ()) if is_before_subcommand else may_be_value
            if count == len(operands):
                after |= {count} if is_option and ends_in_options else set()
            elif is_before_subcommand and is_value:
                after.add(count)
            else:
                if is_option or is_value or operands[count] == "*":
                    after.add(count)
                if _is(operands[count], word, perhaps):
                    after.add(count + 1)
        reached, before = _past_stars(operands, after), word
    return len(operands) in reached


def _past_stars(operands: Sequence[str], counts: set[int]) -> set[int]:
    for count, operand in enumerate(operands):
        if operand == "*" and count in counts:
            counts.add(count + 1)
    return counts


def _is(pattern: str, word: str, perhaps: bool) -> bool:
    if is_known(word) or not perhaps:
        return fits(pattern, word)
    if SOME_WORDS in word:
        return True
    if "*" not in pattern:
        return fits(word.replace(SOME_TEXT, "*"), pattern)
    ours, theirs = pattern.split("*"), word.split(SOME_TEXT)
    starts = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))
