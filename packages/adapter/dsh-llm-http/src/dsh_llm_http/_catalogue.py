"""What is published about the vendors' models. tools/catalogue writes the data.

Each model is one line of JSON, so that a launch parses only the line that it needs.
"""

import re
import time
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from typing_extensions import override

from dsh_llm import ModelInfo, Price, Usage

_Row = dict[str, Any]
_DATED = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class TieredPrice(Price):
    tiers: tuple[tuple[int, Price], ...]
    """In rising order. Past that many tokens of prompt, the whole call has that price."""

    @override
    def of(self, usage: Usage) -> float:
        passed = [price for start, price in self.tiers if usage.prompt_tokens > start]
        return passed[-1].of(usage) if passed else super().of(usage)


def catalogued(vendor: str, model: str) -> ModelInfo:
    """With the price of this minute, since vendors have launch offers and off-peak hours."""
    return _info(vendor, model, _now())


def current_models(vendor: str) -> list[str]:
    prefix = f'{{"id":"{vendor}/'
    rows = (from_json(line) for line in _text().splitlines() if line.startswith(prefix))
    return [row["id"].partition("/")[2] for row in rows if not _is_retired(row)]


def retirement(vendor: str, model: str) -> str | None:
    """A sentence about a model that is gone."""
    if not _is_retired(row := _row(vendor, model)):
        return None
    successor = f", and {row['successor']} took its place" if "successor" in row else ""
    return f"{model} was retired on {row['retires']}{successor}."


@lru_cache(maxsize=64)
def _info(vendor: str, model: str, now: str) -> ModelInfo:
    row = _row(vendor, model)
    efforts = tuple(row["efforts"].split()) if "efforts" in row else None
    price = _price(row["prices"], now) if "prices" in row else None
    return ModelInfo(
        row.get("window"), row.get("output"), efforts, row.get("images"), price, row.get("thinking")
    )


def _price(periods: Sequence[_Row], now: str) -> Price:
    """The last period that applies decides."""
    day, minute = now.split()
    period = next((each for each in reversed(periods) if _applies(each, day, minute)), periods[0])
    # Not validated: building a validator would cost a launch more than all the rest here.
    (_, base), *tiers = (
        (start, Price.model_construct(**dict(zip(Price.model_fields, rates, strict=True))))
        for start, *rates in period["tiers"]
    )
    return TieredPrice.model_construct(**dict(base), tiers=tuple(tiers)) if tiers else base


def _applies(period: _Row, day: str, minute: str) -> bool:
    start, end = period.get("hours", ("00:00", "24:00"))
    is_in_hours = start <= minute < end if start < end else not end <= minute < start
    return bool(is_in_hours and period.get("from", "") <= day)


def _row(vendor: str, model: str) -> _Row:
    text = _text()
    for name in (model, _DATED.sub("", model)):
        if '"' not in name and (start := text.find(f'{{"id":"{vendor}/{name}"')) >= 0:
            row: _Row = from_json(text[start : text.index("\n", start)])
            return row
    return {}


def _is_retired(row: _Row) -> bool:
    return "retires" in row and row["retires"] <= _now()


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime())


@cache
def _text() -> str:
    return Path(__file__).with_name("catalogue.jsonl").read_text(encoding="utf-8")
