"""A comparison in words and tables, for the terminal and the page alike."""

from collections.abc import Sequence

from dsh_batch_command._comparison import About, Comparison, Figures, Flip
from dsh_batch_command._intervals import Estimate
from dsh_command import one_line, print_table, printable
from dsh_llm import dollars

Table = tuple[list[str], list[list[str]]]

KEY = "Intervals are 95%. Differences are in points. Cost, steps and seconds are for one attempt."
_MAX_FLIPS = 20


def print_comparison(comparison: Comparison) -> None:
    overall = [each for each in comparison.figures if each.tag is None]
    tagged = [each for each in comparison.figures if each.tag is not None]
    tables = [runs_table(comparison.runs), *map(figures_table, filter(None, (overall, tagged)))]
    for headings, rows in tables:
        print_table(headings, [[one_line(cell, 80) for cell in row] for row in rows])
        print()
    print(KEY)
    for about, figures in zip(comparison.runs, overall, strict=True):
        if about.base is not None:
            print(f"\n{one_line(finding(about, figures), 400)}")
            for line in (*about.notes, *_flip_lines(about.flips)):
                print(f"  {printable(line)}")


def _flip_lines(flips: Sequence[Flip]) -> list[str]:
    largest = sorted(flips, key=lambda flip: -abs(flip.change))[:_MAX_FLIPS]
    rows = [flip_cells(flip) for flip in flips if flip in largest]
    lines = [
        f"{way:<6}  {before} to {after}  {one_line(name, 80)}" for way, before, after, name in rows
    ]
    left = len(flips) - len(lines)
    return lines + [f"And {left} more, which --html and --json list."] * bool(left)


def flip_cells(flip: Flip) -> list[str]:
    scores = (f"{passed}/{made}" for passed, made in (flip.before, flip.after))
    return ["better" if flip.change > 0 else "worse", *scores, flip.id]


def finding(about: About, figures: Figures) -> str:
    if not (difference := figures.difference):
        return f"{about.run} cannot be compared with {about.base}."
    better = sum(flip.change > 0 for flip in about.flips)
    tasks = f"{figures.paired} task{'s' * (figures.paired != 1)}"
    tally = f"{better} better, {len(about.flips) - better} worse, of {tasks}"
    if difference.low > 0 or difference.high < 0:
        way = "more" if difference.low > 0 else "less"
        return f"{about.run} passes {way} often than {about.base}: {tally}."
    return f"{about.run} and {about.base} differ by no more than chance could explain: {tally}."


def runs_table(runs: Sequence[About]) -> Table:
    rows = [
        [each.run, *(", ".join(names) or "unknown" for names in facts)]
        for each in runs
        for facts in [([each.model or ""], each.profiles, each.builds, each.limits)]
    ]
    if any(limits != "none" for each in runs for limits in each.limits):
        return ["run", "model", "profile", "dsh", "limits"], rows
    return ["run", "model", "profile", "dsh"], [row[:-1] for row in rows]


def figures_table(figures: Sequence[Figures]) -> Table:
    rows = [
        {
            "tag": each.tag or "",
            "run": each.run,
            "tasks": str(each.tasks),
            "attempts": str(each.attempts),
            "errors": str(each.errors or ""),
            "ungraded": str(each.ungraded or ""),
            "pass rate": rate_in_words(each.rate),
            "difference": difference_in_words(each.difference),
            "cost": dollars(each.cost),
            "steps": f"{each.steps:.1f}",
            "seconds": f"{each.seconds:.1f}",
        }
        for each in figures
    ]
    headings = [name for name in rows[0] if any(row[name] for row in rows)]
    return headings, [[row[name] or "-" for name in headings] for row in rows]


def rate_in_words(rate: Estimate | None) -> str:
    return f"{rate.value:.1%} ({rate.low * 100:.0f} to {rate.high * 100:.0f})" if rate else ""


def difference_in_words(change: Estimate | None) -> str:
    if not change:
        return ""
    return f"{change.value * 100:+z.1f} ({change.low * 100:+.1f} to {change.high * 100:+.1f})"
