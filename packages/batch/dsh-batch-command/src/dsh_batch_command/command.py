"""Run many tasks, and keep each attempt's log, patch, usage and verdict. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dsh_command import add_limit_options, amount, positive


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tasks", type=Path, metavar="TASKS", help="a file of JSON lines, or SWE-bench instances")
    add("--out", type=Path, required=True, metavar="DIR", help="where the results go")
    add("--profile", default="default", metavar="P", help="a profile's name or path")
    add("--set", action="append", default=[], metavar="K=V", help="override SLOT.KEY")
    add("--model", metavar="PROVIDER/MODEL", help="override the profile's model")
    add("--jobs", type=positive, default=4, metavar="N", help="attempts at once (4)")
    add("--attempts", type=positive, default=1, metavar="K", help="attempts at each task (1)")
    add("--budget", type=amount, metavar="USD", help="stop once the batch has cost this much")
    add("--rate", type=positive, metavar="N", help="at most N model requests a minute in all")
    add("--repos", type=Path, metavar="DIR", help="the clones that SWE-bench instances name")
    add("--retry-errors", action="store_true", help="run again what ended in an error")
    add_limit_options(parser)


def main(options: Namespace) -> int:
    from dsh_batch_command._driver import drive  # Here, so that --help is quick.

    return drive(options)
