"""What is derived from the results: the closing table, the page, and SWE-bench's predictions."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape
from math import comb
from pathlib import Path
from statistics import fmean
from typing import get_args

from dsh_batch import PATCH, TRANSCRIPT, Verdict
from dsh_batch_command._ledger import Ledger, Row, directory_of
from dsh_batch_command._pages import cells, head
from dsh_batch_command._plan import Plan
from dsh_batch_command._provenance import changed_files, is_bytecode
from dsh_llm import Usage, dollars

_STYLE = """\
.attempts { width: 100% }
.attempts td { overflow: hidden; text-overflow: ellipsis }
.attempts td:first-child { max-width: 20rem }
.attempts td:nth-last-child(2) { max-width: 26rem }
.attempts td:last-child { width: 100%; min-width: 12rem; max-width: 0 }
.attempts tr > :is(:nth-child(2), :nth-child(n+4):nth-child(-n+6)) { text-align: right }
.passed { background: #3a62 } .failed { background: #d432 } .error, .ungraded { background: #d934 }
"""
_COLUMNS = ("Task", "Attempt", "Verdict", "Steps", "Seconds", "Cost", "Files", "Changed")
_STANDINGS = (*get_args(Verdict), "ungraded")
_MAX_SHOWN = 30
_OF_TESTS = re.compile(
    r"(^|/)(tests?/|__tests__/|spec/|test_|conftest\.|\.?pytest\.(py|ini|toml)$|\w+customize\.py$)"
    r"|[._](test|spec)\.\w+$"
)
_LINKS = {"log": TRANSCRIPT, "patch": PATCH, "setup": "setup.txt", "verify": "verify.txt"}


def pass_at(k: int, tried: int, passed: int) -> float:
    """The chance that k of the attempts, drawn at random, hold one that passed."""
    return 1 - comb(tried - passed, k) / comb(tried, k)


class _Tally:
    """The attempts of one model."""

    def __init__(self) -> None:
        self.tasks = 0
        self.standings, self.tried, self.passed = Counter[str](), Counter[str](), Counter[str]()
        self.usage = Usage()

    def figures(self, attempts: int) -> dict[str, str | None]:
        """`None` where there is nothing to say."""
        counts = {name: self.standings[name] for name in _STANDINGS}
        counts["not run"] = self.tasks * attempts - self.standings.total()
        figures = {
            name: str(n) if n else None for name, n in {"tasks": self.tasks, **counts}.items()
        }
        for k in sorted({1, 5, 10, 100, attempts}):
            chances = [pass_at(k, n, self.passed[task]) for task, n in self.tried.items() if n >= k]
            figures[f"pass@{k}"] = f"{fmean(chances):.1%}" if chances else None
        return figures | {
            "tokens": f"{self.usage.total_tokens:,}",
            "cost": dollars(self.usage.cost),
        }


class Report:
    """Covers the tasks and attempts that were asked for. The ledger may hold more."""

    def __init__(self, ledger: Ledger, plan: Plan, attempts: int) -> None:
        self._ledger = ledger
        self._tasks = plan.tasks
        self._attempts = attempts

    def figures(self) -> list[dict[str, str]]:
        """A row for each model, all with the same columns."""
        tallies = defaultdict[str, _Tally](_Tally)
        for task in self._tasks.values():
            tallies[task.model or ""].tasks += 1
        for row in self._rows():
            tally = tallies[self._tasks[row.id].model or ""]
            tally.standings[row.standing] += 1
            tally.usage += row.usage
            if self._tasks[row.id].is_verified:
                tally.tried[row.id] += 1
                tally.passed[row.id] += row.verdict == "passed"
        rows = [
            {"model": model if len(tallies) > 1 else None, **tally.figures(self._attempts)}
            for model, tally in tallies.items()
        ]
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        return [{c: row[c] or ("-" if "@" in c else "0") for c in columns} for row in rows]

    def warnings(self) -> list[str]:
        """What the figures alone would hide."""
        ungraded, restored, suspect = Counter[str](), 0, 0
        unmatched: dict[str, str] = {}
        for row in self._rows():
            ungraded.update([row.ungraded] if row.ungraded else [])
            restored += bool(row.restored)
            suspect += row.verdict == "passed" and self._was_graded_by_its_own_tests(row)
            for glob in row.unmatched or ():
                unmatched.setdefault(glob, f"{glob!r} (task {row.id!r})")
        idle = ", ".join([*unmatched.values()][:5] + ["…"] * (len(unmatched) > 5))
        endings = ", ".join(f"{ending}: {count}" for ending, count in ungraded.items())
        warnings = {
            f"Ungraded, as verify could not run ({endings}). They count as not passed.": endings,
            f"Attempts that changed protected files, which were put back: {restored}.": restored,
            f"Attempts that passed after changing tests: {suspect}. The report shows the files. "
            "Cover them with protect or hidden.": suspect,
            f"Globs in protect that match no file, and so only keep new ones out: {idle}.": idle,
        }
        return [warning for warning, applies in warnings.items() if applies]

    def write_page(self, table: list[dict[str, str]]) -> Path:
        path = self._ledger.out / "report.html"
        with path.open("w", encoding="utf-8") as page:
            page.write(f"{head('Batch report', _STYLE)}<table><tr>{cells('th', table[0])}")
            page.writelines(f"<tr>{cells('td', figures.values())}" for figures in table)
            page.write("</table>\n")
            page.writelines(f"<p>{escape(warning)}</p>\n" for warning in self.warnings())
            page.write(f"<table class=attempts><tr>{cells('th', [*_COLUMNS, 'Answer or error'])}\n")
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

    def _patch(self, row: Row) -> bytes:
        path = self._ledger.out / directory_of(row.id, row.attempt) / PATCH
        return path.read_bytes() if path.exists() else b""

    def _changed(self, row: Row) -> list[str]:
        changed = changed_files(self._patch(row)) if row.changed is None else row.changed
        return [path for path in changed if not is_bytecode(path)]

    def _was_graded_by_its_own_tests(self, row: Row) -> bool:
        hidden = self._tasks[row.id].hidden
        kept = set(filter(_OF_TESTS.search, self._changed(row))).difference(row.restored or ())
        return any(not (hidden and os.path.isfile(hidden / path)) for path in kept)

    def _changes(self, row: Row) -> str:
        """What was put back comes first, then tests, as the cell may be too narrow for all."""
        restored = row.restored or ()
        kept = [path for path in self._changed(row) if path not in restored]
        names = [f"{path} (put back)" for path in restored]
        names += sorted(kept, key=lambda path: not _OF_TESTS.search(path))
        return ", ".join(names[:_MAX_SHOWN] + ["…"] * (len(names) > _MAX_SHOWN))

    def _prediction(self, row: Row) -> str:
        patch = self._patch(row).decode(errors="replace")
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
        facts = cells("td", (row.attempt, row.standing, row.steps, f"{row.seconds:.1f}", cost))
        words = _clipped(self._changes(row)) + _clipped((row.error or row.answer)[:300])
        return f'<tr class="{row.standing}">{_clipped(row.id)}{facts}<td>{links}</td>{words}\n'


def _clipped(text: str) -> str:
    """A cell that may be too narrow, so the pointer shows the rest."""
    return f'<td title="{escape(text)}">{escape(text)}</td>'
