"""What made a result: the build of dsh and the profile. And which files its patch changes."""

import codecs
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from dsh_agent import Limits
from dsh_kernel import Mount
from dsh_profile import Profile, plain, values_of
from dsh_secrets import redact_settings

MAX_CHANGED = 1000
# A price or a key changes nothing that the agent does, and either may be what a resumption needs.
_INCIDENTAL = ("price", "api_key")


def digest_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:12]


class Setup(NamedTuple):
    """A profile as it is kept with the results. It holds no secret."""

    name: str
    choices: str
    """A digest of what the user chose, which a later dsh with other shipped profiles shares."""
    slots: Mapping[str, Mapping[str, Any]]
    """Every plugin that is in force, with all its settings."""

    @classmethod
    def of(cls, profile: Profile, mounts: Sequence[Mount], shipped: Path) -> "Setup":
        slots: dict[str, dict[str, Any]] = {}
        for mount in sorted(mounts, key=lambda mount: mount.slot):
            if mount.slot in profile.slots:
                values = {"use": profile.slots[mount.slot]["use"].value, **values_of(mount.config)}
                slots[mount.slot] = {k: redact_settings(k, v) for k, v in values.items()}
        return cls(profile.path.stem, digest_of(_choices(profile, shipped.resolve())), slots)

    @property
    def digest(self) -> str:
        return digest_of([self.choices, self.slots])

    def differences(self, other: "Setup") -> list[str]:
        """As `slot.key`, or as `slot` if only one of them has it."""
        found = sorted(self.slots.keys() ^ other.slots.keys())
        for slot in sorted(self.slots.keys() & other.slots.keys()):
            ours, theirs = self.slots[slot], other.slots[slot]
            keys = sorted({*ours, *theirs}.difference(_INCIDENTAL))
            found += [f"{slot}.{key}" for key in keys if ours.get(key) != theirs.get(key)]
        return found

    def only_waits_longer_than(self, earlier: "Setup") -> bool:
        if self.differences(earlier) != ["shell.max_timeout"]:
            return False
        now, then = (each.slots["shell"].get("max_timeout") for each in (self, earlier))
        return isinstance(now, int | float) and isinstance(then, int | float) and now > then

    def save(self, out: Path) -> None:
        if not (path := _path(out, self.digest)).exists():
            path.parent.mkdir(exist_ok=True)
            (new := path.with_suffix(".new")).write_text(json.dumps(self._asdict(), indent=2))
            new.replace(path)

    @classmethod
    def load(cls, out: Path, digest: str) -> "Setup | None":
        try:
            stored = json.loads(_path(out, digest).read_bytes())
            slots = {slot: dict(values) for slot, values in stored["slots"].items()}
            return cls(str(stored["name"]), str(stored["choices"]), slots)
        except (AttributeError, LookupError, OSError, TypeError, ValueError):
            return None


def _path(out: Path, digest: str) -> Path:
    return out / "profiles" / f"{Path(digest).name}.json"


def _choices(profile: Profile, shipped: Path) -> object:
    bases, own = set[str](), dict[str, object]()
    for slot, settings in profile.slots.items():
        for key, setting in settings.items():
            origin = Path(setting.origin)
            if os.path.isabs(origin) and origin.is_relative_to(shipped):
                bases.update([origin.stem] if origin.parent == shipped else [])
            elif key not in _INCIDENTAL:
                own[f"{slot}.{key}"] = redact_settings(key, plain(setting.value))
    return [sorted(bases), sorted(own.items())]


def limits_given(limits: Limits) -> dict[str, float]:
    return {name: cap for name, cap in asdict(limits).items() if cap is not None and cap < inf}


def limits_in_words(limits: Mapping[str, float]) -> str:
    flags = (f"--{name.replace('_', '-')} {cap}" for name, cap in sorted(limits.items()))
    return " ".join(flags) or "none"


def changed_files(patch: bytes) -> tuple[str, ...]:
    """The first paths of a patch that has no renames, with Python's bytecode last."""
    paths = []
    for both in re.findall(rb"(?:\A|\n)diff --git ([^\n]*)", patch):
        name = both[: len(both) // 2]
        if name.startswith(b'"'):
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
        paths.append(name[2:].decode(errors="replace"))
    return tuple(sorted(dict.fromkeys(paths), key=is_bytecode)[:MAX_CHANGED])


def is_bytecode(path: str) -> bool:
    return "__pycache__" in path.split("/")
