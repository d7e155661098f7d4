"""What is derived from the results: the closing table, the page, and SWE-bench's predictions."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from math import comb
from pathlib import Path
from statistics import fmean
from typing import get_args

from dsh_batch import PATCH, TRANSCRIPT, Verdict
from dsh_batch_command._ledger import Ledger, Row, directory_of
from dsh_batch_command._plan import Plan
from dsh_llm import Usage, dollars

_HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Batch report</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 96rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1.5rem 0 }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #8884; text-align: left }
table { white-space: nowrap }
.attempts { width: 100% }
.attempts td { overflow: hidden; text-overflow: ellipsis }
.attempts td:first-child { max-width: 20rem }
.attempts td:last-child { width: 100%; min-width: 12rem; max-width: 0 }
.attempts tr > :is(:nth-child(2), :nth-child(n+4):nth-child(-n+6)) { text-align: right }
.passed { background: #3a62 } .failed { background: #d432 } .error { background: #d934 }
</style>
<h1>Batch report</h1>
"""
_COLUMNS = ("Task", "Attempt", "Verdict", "Steps", "Seconds", "Cost", "Files", "Answer or error")
_LINKS = {"log": TRANSCRIPT, "patch": PATCH, "setup": "setup.txt", "verify": "verify.txt"}


def pass_at(k: int, tried: int, passed: int) -> float:
    """The chance that k of the attempts, drawn at random, hold one that passed."""
    return 1 - comb(tried - passed, k) / comb(tried, k)


class Report:
    """Covers the tasks and attempts that were asked for. The ledger may hold more."""

    def __init__(self, ledger: Ledger, plan: Plan, attempts: int) -> None:
        self._ledger = ledger
        self._tasks = plan.tasks
        self._attempts = attempts

    def figures(self) -> dict[str, str]:
        verdicts, tried, passed, usage = Counter[str](), Counter[str](), Counter[str](), Usage()
        for row in self._rows():
            verdicts[row.verdict] += 1
            usage += row.usage
            if self._tasks[row.id].is_verified:
                tried[row.id] += 1
                passed[row.id] += row.verdict == "passed"
        figures = {"tasks": str(len(self._tasks))}
        figures |= {name: str(verdicts[name]) for name in get_args(Verdict) if verdicts[name]}
        if left := len(self._tasks) * self._attempts - verdicts.total():
            figures["not run"] = str(left)
        for k in sorted({1, 5, 10, 100, self._attempts}):
            if chances := [pass_at(k, n, passed[task]) for task, n in tried.items() if n >= k]:
                figures[f"pass@{k}"] = f"{fmean(chances):.1%}"
        return figures | {"tokens": f"{usage.total_tokens:,}", "cost": dollars(usage.cost)}

    def write_page(self, figures: dict[str, str]) -> Path:
        path = self._ledger.out / "report.html"
        with path.open("w", encoding="utf-8") as page:
            page.write(f"{_HEAD}<table><tr>{_cells('th', figures)}")
            page.write(f"<tr>{_cells('td', figures.values())}</table>\n")
            page.write(f"<table class=attempts><tr>{_cells('th', _COLUMNS)}\n")
            page.writelines(map(self._table_row, self._rows()))
            page.write("</table>\n</html>\n")
        return path

    def write_predictions(self) -> None:
        """SWE-bench's grader takes one patch for each instance, so each attempt has a file."""
        if not any(task.is_instance for task in self._tasks.values()):
            return
        for number in range(1, self._attempts + 1):
            name = "predictions.jsonl" if number == 1 else f"predictions-{number}.jsonl"
            rows = (
                r for r in self._rows() if r.attempt == number and self._tasks[r.id].is_instance
            )
            with (self._ledger.out / name).open("w", encoding="utf-8") as file:
                file.writelines(map(self._prediction, rows))

    def _rows(self) -> Iterator[Row]:
        """In the order of the tasks file."""
        ranks = {task: position for position, task in enumerate(self._tasks)}
        return self._ledger.in_order(
            lambda row: (
                (ranks[row.id], row.attempt)
                if row.id in ranks and row.attempt <= self._attempts
                else None
            )
        )

    def _prediction(self, row: Row) -> str:
        path = self._ledger.out / directory_of(row.id, row.attempt) / PATCH
        patch = path.read_bytes().decode(errors="replace") if path.exists() else ""
        fields = {"instance_id": row.id, "model_name_or_path": row.model, "model_patch": patch}
        return json.dumps(fields) + "\n"

    def _table_row(self, row: Row) -> str:
        folder = directory_of(row.id, row.attempt)
        links = " ".join(
            f'<a href="{folder}/{name}">{label}</a>'
            for label, name in _LINKS.items()
            if (path := self._ledger.out / folder / name).exists() and path.stat().st_size
        )
        cost = dollars(row.usage.cost) if row.steps else ""
        facts = _cells("td", (row.attempt, row.verdict, row.steps, f"{row.seconds:.1f}", cost))
        words = _clipped((row.error or row.answer)[:300])
        return f'<tr class="{row.verdict}">{_clipped(row.id)}{facts}<td>{links}</td>{words}\n'


def _clipped(text: str) -> str:
    """A cell that may be too narrow, so the pointer shows the rest."""
    return f'<td title="{escape(text)}">{escape(text)}</td>'


def _cells(tag: str, values: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)
