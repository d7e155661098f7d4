"""Commands and their options, from the parsers."""

from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from collections.abc import Iterator

from dsh_cli import _main
from dsh_profile import installed
from surface.markdown import code, table


def chapter() -> Iterator[str]:
    yield "## Commands"
    yield "Each also takes `--help` and `--debug`. See [the command line](command-line.md)."
    yield from _command(_main._parser(None), nested=False)
    for name in sorted({*_main._BUILT_IN, *installed("dsh.commands")}):
        yield from _command(_main._parser(name))


def _command(parser: ArgumentParser, summary: str = "", *, nested: bool = True) -> Iterator[str]:
    groups = [action for action in parser._actions if isinstance(action, _SubParsersAction)]
    own = [a for a in parser._actions if a not in groups and a.dest not in ("help", "debug")]
    yield f"### {parser.prog}"
    if summary := (parser.description or summary).partition("\n\n")[0]:
        yield " ".join(summary.split())
    rows = [_row(action) for action in own if action.help != SUPPRESS]
    yield from table(["Argument", "Takes", "Default", "Meaning"], rows)
    for group in groups if nested else ():
        summaries = {choice.dest: choice.help or "" for choice in group._choices_actions}
        for name, child in group.choices.items():
            yield from _command(child, summaries.get(name, ""))


def _row(action: Action) -> list[str]:
    value = str(action.metavar or action.dest.upper())
    takes = value if action.option_strings and action.nargs != 0 else ""
    default = code(action.default) if action.default and action.default != SUPPRESS else ""
    return [
        code(*action.option_strings or [value]),
        code(*action.choices) if action.choices else takes,
        "required" if action.required and action.nargs != "*" else default,
        action.help or "",
    ]
