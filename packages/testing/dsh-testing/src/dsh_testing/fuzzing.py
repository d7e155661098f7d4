"""A seeded mutator, for tests of code that reads what others wrote.

for attempt in attempts(200):
    with attempt, suppress(DshError):
        parse(attempt.damaged(SAMPLE))
"""

import json
import random
import signal
import traceback
from collections.abc import Iterator
from copy import deepcopy
from types import TracebackType
from typing import Any, Self, TypeVar

T = TypeVar("T")

CPU_SECONDS = 20
"""For one attempt. Sound code needs a hundredth of it, so only a hang runs out."""

_TOKENS = (
    *"\0\r\n\t \"'`\\/<>[]{}()*?+|^$%&#!~:;,.=-_@0",
    *("\r\n", "\x1b[", "\x1b]", "\x7f", "\x85", "\u2028", "\ufeff", "é", "\u0301", "中", "😀", "²"),
    *("\ud800", "\udc80", "\\ud800", "\\u0000", "\\U99999999", "%00", "${", "{99999999999}"),
    *(
        "null",
        "true",
        "nan",
        "inf",
        "-1",
        "1e999",
        "9" * 20,
        "9" * 400,
        "9" * 5000,
        "~nobody-at-all",
    ),
)
_VALUES: tuple[object, ...] = (
    *(None, True, False, 0, 1, -1, 0.5, 1e308, 2**31, 2**63, 10**30, 10**400, -(10**400)),
    *("", " ", "0", "\0", "a\0b", "\ud800", "a\udc80", "a\nb", "x" * 70_000, "~nobody-at-all/x"),
    *([], {}, [None], [[]], [{}], [""], {"": None}, {"\ud800": 0}, {"type": []}),
)
# JSON that Python cannot hold, or cannot write. `document` puts it in the place of its name.
_SPELT_OUT = {
    f"<{number}>": text
    for number, text in enumerate(
        [
            *("NaN", "-Infinity", "1e999", "9" * 4300, "9" * 5000),
            *("[" * depth + "]" * depth for depth in (197, 300, 900, 100_000)),
            *('{"a":' * depth + "0" + "}" * depth for depth in (197, 300, 900)),
        ]
    )
}


class _Hang(BaseException):
    """Not an `Exception`, which the code under test might catch."""


class Attempt:
    """One seed's mutations. As a context, it notes a failure or a hang and lets the next begin."""

    def __init__(self, seed: int, faults: dict[str, str]) -> None:
        self.random = random.Random(seed)
        self._seed = seed
        self._faults = faults
        self._latest: object = None

    def text(self, sample: str) -> str:
        """With pieces cut, repeated, or replaced by characters that parsers dislike."""
        for _ in range(self.random.randint(1, 3)):
            start = self.random.randint(0, len(sample))
            end = start + self.random.choice((0, 0, 0, 1, 2, 8, 40))
            token, old = self.random.choice(_TOKENS), sample[start:end]
            flood = (old or token[:20]) * self.random.choice((2, 40, 1500))
            new = self.random.choice((token, token, token + old, "", flood))
            sample = sample[:start] + new + sample[end:]
        return self._noted(sample)

    def damaged(self, sample: bytes) -> bytes:
        """Like `text`, but it may also be cut short, or stop being UTF-8."""
        data = self.text(sample.decode(errors="replace")).encode(errors="surrogatepass")
        at = self.random.randint(0, len(data))
        noisy = data[:at] + self.random.randbytes(self.random.randint(1, 4)) + data[at:]
        return self._noted(self.random.choice((*[data] * 5, data[:at], noisy)))

    def reshaped(self, sample: object) -> Any:
        """A JSON value with a member dropped, or changed to a wrong type or an extreme."""
        return self._noted(self._reshaped(sample, _VALUES))

    def document(self, sample: object) -> bytes:
        """JSON text, mostly valid, with wrong shapes, huge numbers and deep nesting."""
        if self.random.random() < 0.15:
            return self.damaged(json.dumps(sample).encode())
        text = json.dumps(self._reshaped(sample, (*_VALUES, *_SPELT_OUT)))
        for name, spelling in _SPELT_OUT.items():
            text = text.replace(f'"{name}"', spelling)
        return self._noted(text.encode())

    def chunks(self, data: bytes) -> list[bytes]:
        cuts = sorted(self.random.sample(range(len(data)), min(len(data), 12)))
        pieces = (data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True))
        return list(filter(None, pieces))

    def _reshaped(self, sample: object, values: tuple[object, ...]) -> object:
        root = [deepcopy(sample)]
        for _ in range(self.random.choice((1, 1, 2))):
            holder, key = self.random.choice(list(_places(root)))
            kind, old = self.random.random(), holder[key]
            if kind < 0.1 and holder is not root:
                del holder[key]
            elif kind < 0.45 and isinstance(old, str):
                holder[key] = self.text(old)
            elif kind < 0.6 and type(old) is int:
                holder[key] = self.random.choice([v for v in values if type(v) is int])
            else:
                holder[key] = deepcopy(self.random.choice(values))
        return root[0]

    def _noted(self, made: T) -> T:
        self._latest = made
        return made

    def __enter__(self) -> Self:
        _limit_cpu(CPU_SECONDS)
        return self

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        _limit_cpu(0)
        if not isinstance(error, Exception | _Hang):
            return False
        frames = traceback.extract_tb(trace)
        self._faults.setdefault(
            f"{type(error).__name__} at {frames[-1].filename}:{frames[-1].lineno} {error!s:.30}",
            f"Seed {self._seed}: {error!r:.400}\n  from {self._latest!a:.600}\n"
            + "".join(traceback.format_list(frames[-3:])),
        )
        return True


def attempts(count: int) -> Iterator[Attempt]:
    """The same on every run. After the last, it fails with one example of each fault."""
    faults: dict[str, str] = {}
    for seed in range(count):
        yield Attempt(seed, faults)
    if faults:
        raise AssertionError("\n".join(faults.values()))


def _places(holder: Any) -> Iterator[tuple[Any, object]]:
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _limit_cpu(seconds: float) -> None:
    def interrupt(*_: object) -> None:
        raise _Hang(f"still running after {CPU_SECONDS} s of CPU time")

    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGVTALRM, interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
