"""The envelope of the log, and its JSON form."""

import os
import time
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import Field
from pydantic_core import from_json, to_json
from typing_extensions import override

from dsh_kernel import Value

FORMAT_VERSION = 1
HEADER_TYPE = "dsh-python/session"
_RECORD_TYPES: dict[str, type["Record"]] = {}


def _new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"


class WorktreeOrigin(Value):
    """Where a worktree was made from. Whatever guards that place guards the worktree too."""

    name: str
    checkout: str
    """The root of the user's own checkout."""
    workspace: str
    """Where dsh was started: `checkout`, or a folder in it."""

    def counterpart(self, path: str, worktree: str) -> str | None:
        """Where a path of the checkout lies in the worktree."""
        root = self.checkout.rstrip("/")
        return worktree + path[len(root) :] if f"{path}/".startswith(f"{root}/") else None


class SessionHeader(Value):
    version: int = FORMAT_VERSION
    id: str = Field(default_factory=_new_id, min_length=1)
    created_at: int = Field(default_factory=lambda: time.time_ns() // 1_000_000)
    cwd: str | None = None
    """The workspace, as a path in the agent's world."""
    parent_session: str | None = None
    seed_length: int | None = None
    """How many events were copied from the parent."""
    origin: str | None = None
    delegation_depth: int = 0
    worktree: WorktreeOrigin | None = None
    """Set if `cwd` is a git worktree that dsh made."""

    def belongs_to(self, workspace: str) -> bool:
        """Whether it works there, or in a worktree that was made from there."""
        return workspace in (self.cwd, self.worktree and self.worktree.workspace)

    def to_json(self) -> bytes:
        """The first line of the log, without its newline."""
        return to_json({"type": HEADER_TYPE} | self.model_dump(exclude_none=True))


class Record(Value):
    """The data of one type of event. A plugin adds a type by subclassing and setting `type`."""

    type: ClassVar[str]
    ignorable: ClassVar[bool] = True
    """Whether a reader that does not know this type may carry on without it."""

    @override
    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "type" in vars(cls):
            # By name, since a plugin's file may be loaded twice.
            if (other := _RECORD_TYPES.get(cls.type, cls)).__name__ != cls.__name__:
                raise TypeError(f'The type "{cls.type}" belongs to {other.__name__}. Pick another.')
            _RECORD_TYPES[cls.type] = cls

    def to_data(self) -> object:
        return self

    @classmethod
    def from_data(cls, data: object) -> Self:
        record: Self = cls.__pydantic_validator__.validate_python(data)
        return record


def is_registered(kind: type[Record]) -> bool:
    """Whether lines of its type are parsed into this very class."""
    return _RECORD_TYPES.get(kind.type) is kind


class UnknownRecord(Record):
    """An ignorable event from a plugin that is not loaded. It is kept as it was."""

    name: str
    data: Any

    @override
    def to_data(self) -> object:
        return self.data


@dataclass(frozen=True, slots=True)
class SessionEvent:
    seq: int
    """Counts from 0 with no gaps."""
    time: int
    """Milliseconds since the epoch."""
    record: Record
    replaces: tuple[int, int] | None = None
    """The first and last event whose place in the model's history this message takes."""

    @property
    def type(self) -> str:
        return self.record.name if isinstance(self.record, UnknownRecord) else self.record.type

    def envelope(self) -> dict[str, object]:
        data = self.record.to_data()
        envelope = {"type": self.type, "seq": self.seq, "time": self.time, "data": data}
        if self.replaces:
            start, end = self.replaces
            envelope["surfaceOp"] = {"op": "replace", "startSeq": start, "endSeq": end}
        if self.record.ignorable:
            envelope["ignorable"] = True
        return envelope

    def to_json(self) -> bytes:
        """One line of the log, without its newline."""
        return to_json(self.envelope(), exclude_none=True)

    @classmethod
    def from_json(cls, line: bytes) -> "SessionEvent":
        """Raises `ValueError` for a damaged line, or an unknown type that is not ignorable."""
        # Plain lookups, since a resume comes here for every line and `match` is slow on dicts.
        envelope = from_json(line, allow_inf_nan=False)
        try:
            name, seq, at = envelope["type"], envelope["seq"], envelope["time"]
            data = envelope["data"]
        except (KeyError, TypeError):
            raise ValueError("it is not an event") from None
        if type(name) is not str or type(seq) is not int or type(at) is not int:
            raise ValueError("its type, seq or time is of the wrong kind")
        if known := _RECORD_TYPES.get(name):
            record = known.from_data(data)
        elif envelope.get("ignorable"):
            record = UnknownRecord(name=name, data=data)
        else:
            raise ValueError(f'its type "{name}" needs a newer dsh, or a plugin that is not loaded')
        match envelope.get("surfaceOp"):
            case None | "append":
                return cls(seq, at, record)
            case {"op": "replace", "startSeq": int(start), "endSeq": int(end)}:
                return cls(seq, at, record, (start, end))
            case _:
                raise ValueError("its surfaceOp is not understood")
