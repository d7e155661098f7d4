"""Programs whose arguments are another command, or a script."""

import getopt
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from dsh_bash_syntax._values import SOME_TEXT, SOME_WORDS, is_known, program_name

MAX_OWN_WORDS = 32


class Inside(NamedTuple):
    commands: Sequence[Sequence[str]] = ()
    scripts: Sequence[str] = ()
    reads_input: bool = False
    """Whether it runs its standard input as a script."""
    only_wraps: bool = False
    is_unclear: bool = False
    is_guess: bool = False


class _Wrapper(NamedTuple):
    short: str = ""
    long: str = ""
    operands: int = 0
    """How many arguments of its own stand between its options and the command."""
    only_wraps: bool = False


# An option that is missing here makes the command unclear.
_WRAPPERS = {
    "builtin": _Wrapper(only_wraps=True),
    "busybox": _Wrapper(),
    "caffeinate": _Wrapper("dimsut:w:"),
    "chroot": _Wrapper("", "userspec= groups= skip-chdir", 1),
    "chrt": _Wrapper("abdfiorRv", operands=1),
    "command": _Wrapper("pvV", only_wraps=True),
    "doas": _Wrapper("nu:"),
    "env": _Wrapper("0ivu:C:", "null ignore-environment debug unset= chdir="),
    "exec": _Wrapper("cla:"),
    "flock": _Wrapper("sexnouFw:E:", "shared exclusive nonblock close timeout= wait=", 1),
    "ionice": _Wrapper("tc:n:", "ignore class= classdata=", only_wraps=True),
    "nice": _Wrapper("0123456789n:", "adjustment=", only_wraps=True),
    "nohup": _Wrapper(only_wraps=True),
    "setsid": _Wrapper("cfw", "ctty fork wait"),
    "stdbuf": _Wrapper("i:o:e:", "input= output= error=", only_wraps=True),
    "strace": _Wrapper("cfqtTvyo:e:s:"),
    "sudo": _Wrapper("AbEHknPSC:D:g:p:u:", "preserve-env set-home non-interactive user= group="),
    "taskset": _Wrapper("ac", "all-tasks cpu-list", 1),
    "time": _Wrapper("pvlf:", "portability verbose format=", only_wraps=True),
    "timeout": _Wrapper("fpvk:s:", "foreground preserve-status kill-after= signal=", 1, True),
    "unshare": _Wrapper("cCfimnprTuU", "fork map-root-user mount net pid user"),
    "watch": _Wrapper("bcdegptn:", "color differences no-title interval="),
    "xargs": _Wrapper(
        "0oprtxa:d:E:I:L:n:P:s:",
        "null no-run-if-empty verbose arg-file= delimiter= max-args= max-procs=",
    ),
}
# These have too many options to list, so any of the first words may be the command.
_RUNNERS = (
    *((name, "run") for name in ("uv", "poetry", "pdm", "pipenv", "hatch", "conda", "devbox")),
    *((name, "exec") for name in ("npm", "pnpm", "yarn", "bundle", "mise")),
    *(("npx",), ("uvx",), ("bunx",)),
)
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "rbash")
_OPAQUE = (
    *("su", "runuser", "script", "parallel", "nsenter", "fc"),
    *("fish", "csh", "tcsh", "pwsh", "powershell", "cmd"),
)
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_UNCLEAR = Inside(is_unclear=True)


def inside(words: Sequence[str]) -> Inside:
    name, arguments = program_name(words[0]), list(words[1:])
    if name in _OPAQUE or (name == "hash" and "-p" in arguments):
        return _UNCLEAR
    if arguments in (["--help"], ["--version"]):
        return Inside()
    if name in _WRAPPERS:
        return _wrapped(name, arguments)
    if name in _SHELLS:
        return _shell(arguments)
    if (name,) in _RUNNERS or (name, *arguments[:1]) in _RUNNERS:
        return _run_by(arguments if (name,) in _RUNNERS else arguments[1:])
    return _other(name, arguments)


def _other(name: str, arguments: list[str]) -> Inside:
    operands = arguments[1:] if arguments[:1] == ["--"] else arguments
    match name:
        case "eval":
            return Inside(scripts=[" ".join(operands)], only_wraps=True)
        case "trap" if len(operands) > 1 or not is_known("".join(operands)):
            return Inside(scripts=operands[:1])
        case "alias":
            meanings = (each.partition("=")[2] or each for each in operands)
            return Inside(scripts=[f"{each} $@" for each in meanings])
        case "source" | "." if operands:
            return Inside(reads_input=_is_stream(operands[0]))
        case "find":
            return _find(arguments)
        case "git":
            settings = (b for a, b in pairwise(arguments) if a == "-c")
            return Inside(is_unclear=any(each.lower().startswith("alias.") for each in settings))
        case _:
            return Inside()


def _wrapped(name: str, arguments: list[str]) -> Inside:
    wrapper = _WRAPPERS[name]
    try:
        found, rest = getopt.getopt(arguments, wrapper.short, wrapper.long.split())
    except getopt.GetoptError:
        return _UNCLEAR
    options, command = dict(found), rest[wrapper.operands :]
    if name in ("env", "sudo", "time"):
        count = next((n for n, each in enumerate(command) if not _is_setting(each)), len(command))
        command, wrapper = (
            command[count:],
            wrapper._replace(only_wraps=name == "time" and not count),
        )
    if SOME_WORDS in "".join(arguments[: len(arguments) - len(command)]):
        return _UNCLEAR
    if not command or (name == "command" and options.keys() & {"-v", "-V"}):
        return Inside()
    if name == "watch":
        return Inside(scripts=[" ".join(command)])
    if name == "flock" and command[0] in ("-c", "--command"):
        return Inside(scripts=command[1:2])
    if name == "xargs":
        if not is_known(mark := options.get("-I", "")):
            return _UNCLEAR
        marked = [each.replace(mark, SOME_TEXT) for each in command]
        command = marked if mark else [*command, SOME_WORDS]
    return Inside([command], only_wraps=wrapper.only_wraps)


def _run_by(arguments: list[str]) -> Inside:
    commands, before = [], ""
    for index, word in enumerate(arguments[:MAX_OWN_WORDS]):
        if not re.match(r"-|\d|\w+=", word):
            commands.append(arguments[index:])
            if before in ("", "--") or before[0] != "-" or "=" in before:
                break
        before = word
    else:
        return Inside(commands, is_guess=True, is_unclear=len(arguments) > MAX_OWN_WORDS)
    return Inside(commands, is_guess=True)


def _is_setting(word: str) -> bool:
    return word == "-" or "=" in word


def _shell(arguments: list[str]) -> Inside:
    letters, rest = "", iter(arguments)
    for word in rest:
        if word in ("--", "-"):
            word = next(rest, "")
        elif word.startswith(("-", "+")):
            is_long = word.startswith("--")
            letters += "" if is_long else word
            values = word.endswith("file") if is_long else word.lower().count("o")
            if not is_known("".join([word, *(next(rest, "") for _ in range(values))])):
                return _UNCLEAR
            continue
        if "c" in letters:
            return Inside(scripts=[word], only_wraps=set(letters) <= set("-ceuxl"))
        if word.startswith((SOME_TEXT, SOME_WORDS)) and "/" not in word:
            return _UNCLEAR
        return Inside(reads_input="s" in letters or not word or _is_stream(word))
    return Inside(reads_input=True)


def _is_stream(path: str) -> bool:
    return bool(re.match("/+(dev|proc)/", path))


def _find(arguments: list[str]) -> Inside:
    commands: list[list[str]] = []
    is_open = False
    for before, word in zip(["", *arguments], arguments, strict=False):
        if not is_open:
            if is_open := word in _FIND_ACTIONS:
                commands.append([])
        elif word == ";" or (before, word) == ("{}", "+"):
            is_open = False
        else:
            commands[-1].append(word.replace("{}", SOME_TEXT))
    return Inside([each for each in commands if each])
