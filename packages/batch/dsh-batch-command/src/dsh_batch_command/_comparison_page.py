"""A comparison as one page. Its plots are HTML and SVG, so that their text stays text."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

from dsh_batch_command._comparison import Comparison, Figures
from dsh_batch_command._comparison_text import (
    KEY,
    Table,
    difference_in_words,
    figures_table,
    finding,
    flip_cells,
    rate_in_words,
    runs_table,
)
from dsh_batch_command._intervals import Estimate
from dsh_batch_command._pages import cells, head
from dsh_kernel import DshError
from dsh_llm import dollars

_STYLE = """\
body { max-width: 70rem; overflow-wrap: anywhere; font-variant-numeric: tabular-nums }
h2 { margin: 2.5rem 0 .5rem } h3 { margin: 1rem 0 .2rem; font-size: 1rem }
.wide { overflow-x: auto } .wide table { margin: .5rem 0 } .key { opacity: .75 }
.plot { display: grid; grid-template-columns: fit-content(30%) 1fr max-content; gap: .2rem 1.5rem }
.plot { align-items: center } .plot h3 { grid-column: 1 / -1 }
.means { grid-template-columns: fit-content(30%) 1fr 1fr 1fr } .means b { font-weight: 600 }
svg { width: 100%; height: 1.5rem; overflow: visible; display: block; fill: currentColor }
svg line { stroke: currentColor; stroke-width: 2 } svg .grid { stroke: #8885; stroke-width: 1 }
svg .zero { stroke: #888; stroke-width: 1.5 } svg text { font-size: .8rem; text-anchor: middle }
.c0 { color: #2b7bba } .c1 { color: #d55e00 } .c2 { color: #009e73 } .c3 { color: #b8609a }
.c4 { color: #b38600 } .c5 { color: #777 }
.better { background: #3a62 } .worse { background: #d432 }
@media (max-width: 40rem) {
  .plot { grid-template-columns: 1fr max-content; padding: 0 .5rem }
  .plot > svg { grid-column: 1 / -1 }
  .plot:not(.means) { grid-auto-flow: dense } .means { grid-template-columns: 1fr 1fr 1fr }
  .means > span { grid-column: 1 / -1 }
}
"""
_COLOURS = 6
_RATES = {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)}
_CHANGES = {share: f"{share * 100:+.0f}" if share else "0" for share in (-1, -0.5, 0, 0.5, 1)}


def write_page(comparison: Comparison, path: Path) -> None:
    try:
        path.write_text("\n".join(_page(comparison)), encoding="utf-8")
    except OSError as error:
        raise DshError(
            "INVALID_OUT", f"--html {path} cannot be written: {error.strerror}."
        ) from None


def _page(comparison: Comparison) -> Iterator[str]:
    colours = {about.run: f"c{n % _COLOURS}" for n, about in enumerate(comparison.runs)}
    overall = [each for each in comparison.figures if each.tag is None]
    tagged = [each for each in comparison.figures if each.tag is not None]
    yield head("Batches compared", _STYLE)
    for about, figures in zip(comparison.runs, overall, strict=True):
        if about.base is not None:
            notes = escape(" ".join(about.notes))
            yield f"<p><b>{escape(finding(about, figures))}</b> {notes}</p>"
    yield _table(runs_table(comparison.runs))
    yield _table(figures_table(overall))
    yield f"<p class=key>{KEY}</p>"
    rates = [(each, each.rate, rate_in_words(each.rate)) for each in comparison.figures]
    yield from _intervals("Pass rate", rates, _RATES, colours)
    changes = [(f, f.difference, difference_in_words(f.difference)) for f in comparison.figures]
    yield from _intervals("Difference from the base, task by task", changes, _CHANGES, colours)
    yield from _means(overall, colours)
    if tagged:
        yield f"<h2>By tag</h2>{_table(figures_table(tagged))}"
    for about in filter(lambda about: about.flips, comparison.runs):
        yield f"<h2>Tasks that flipped in {escape(about.run)}</h2><div class=wide><table>"
        yield f"<tr>{cells('th', ('', about.base, about.run, 'task'))}"
        yield from (f"<tr class={r[0]}>{cells('td', r)}" for r in map(flip_cells, about.flips))
        yield "</table></div>"
    yield "</html>\n"


def _table(table: Table) -> str:
    headings, rows = table
    body = "".join(f"<tr>{cells('td', row)}\n" for row in rows)
    return f"<div class=wide><table><tr>{cells('th', headings)}\n{body}</table></div>"


def _intervals(
    title: str,
    rows: Sequence[tuple[Figures, Estimate | None, str]],
    ticks: Mapping[float, str],
    colours: Mapping[str, str],
) -> Iterator[str]:
    def x(value: float) -> str:
        return f'"{(value - min(ticks)) / (max(ticks) - min(ticks)):.2%}"'

    if not any(estimate for _, estimate, _ in rows):
        return
    grid = "".join(
        f'<line class="{"grid" if at else "zero"}" x1={x(at)} x2={x(at)} y1="-2" y2="110%"/>'
        for at in ticks
    )
    labels = "".join(f'<text x={x(at)} y="70%">{label}</text>' for at, label in ticks.items())
    yield f"<h2>{title}</h2><div class=plot><span></span><svg>{labels}</svg><span></span>"
    tag = None
    for figures, estimate, words in rows:
        if not estimate:
            continue
        if figures.tag != tag:
            yield f"<h3>{escape(tag := figures.tag or '')}</h3>"
        yield (
            f"<span>{escape(figures.run)}</span><svg class={colours[figures.run]} aria-hidden=true>"
            f'{grid}<line x1={x(estimate.low)} x2={x(estimate.high)} y1="50%" y2="50%"/>'
            f'<circle cx={x(estimate.value)} cy="50%" r="5"/></svg><span>{words}</span>'
        )
    yield "</div>"


def _means(overall: Sequence[Figures], colours: Mapping[str, str]) -> Iterator[str]:
    rows = [(each.cost or 0, each.steps, each.seconds) for each in overall]
    largest = [max(column) or 1 for column in zip(*rows, strict=True)]
    yield '<h2>For one attempt</h2><div class="plot means"><span></span>'
    yield cells("b", ("cost", "steps", "seconds"))
    for each, values in zip(overall, rows, strict=True):
        yield f"<span>{escape(each.run)}</span>"
        words = (dollars(each.cost), f"{each.steps:.1f}", f"{each.seconds:.1f}")
        for value, most, label in zip(values, largest, words, strict=True):
            bar = f'<rect width="{value / most:.2%}" height="50%"/>'
            yield f"<div>{escape(label)}<svg class={colours[each.run]}>{bar}</svg></div>"
    yield "</div>"
