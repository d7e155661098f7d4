"""Set batches side by side: pass rates with confidence intervals, cost, and what flipped."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dsh_command import DONE, add_json_option


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", type=Path, nargs="+", metavar="DIR", help="a batch's --out; the first is the base")
    add("--html", type=Path, metavar="FILE", help="also write a page with plots")
    add_json_option(parser)


def main(options: Namespace) -> int:
    # Here, so that --help is quick.
    from dsh_batch_command._comparison import compare
    from dsh_batch_command._comparison_page import write_page
    from dsh_batch_command._comparison_text import print_comparison
    from dsh_batch_command._runs import read_runs
    from dsh_command import note, print_json

    comparison = compare(read_runs(options.runs))
    if options.html:
        write_page(comparison, options.html)
        note(f"The page is in {options.html}")
    if options.json:
        print_json(comparison.model_dump(mode="json"))
    else:
        print_comparison(comparison)
    return DONE
