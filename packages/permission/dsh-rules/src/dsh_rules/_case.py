"""One call, and whether a rule's pattern fits it."""

import json
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from dsh_bash_syntax import Part
from dsh_fs import FileSystem
from dsh_rules._commands import CommandPattern
from dsh_rules._files import MAX_FILES, files_of
from dsh_rules._paths import PathPattern, Paths, Place
from dsh_rules._rule import Rule, host_name
from dsh_rules._scripts import cmdlet_of, script_of
from dsh_rules._wildcards import fits
from dsh_tools import Invocation

# What a tool's arguments take for true.
_TRUE = ("true", "1", "1.0", "t", "y", "yes", "on")
_NO_FILES = "the profile has no [fs] to find the path in"


class Case(NamedTuple):
    call: Invocation
    subjects: Sequence[str]
    paths: Paths | None = None
    places: Sequence[Place] = ()
    written: Sequence[bool] = ()
    """For a command: whether it writes each of `places`, or reads it."""

    @classmethod
    async def of(cls, call: Invocation, rules: Sequence[Rule]) -> "Case":
        named = subjects = call.traits.subjects(call.arguments)
        patterns, written = [rule.path for rule in rules if rule.path], []
        if patterns and call.traits.kind == "execute":
            files = files_of(script_of(call), str(call.arguments.get("workdir") or ""))
            named = tuple(file.path for file in files[:MAX_FILES])
            written = [file.is_written for file in files]
        if not (patterns and (fs := call.agent.scope.find(FileSystem))):
            return cls(call, subjects, written=written)
        paths = Paths(fs, call)
        places = await paths.resolve(named, patterns) if named else []
        return cls(call, subjects, paths, places, written)

    def is_forbidden_by(self, rule: Rule) -> bool | str:
        """Yes, no, or why that cannot be told."""
        if not rule.has_pattern:
            return True
        if rule.argument:
            return self._has(*rule.argument)
        if rule.commands:
            return self._runs(rule)
        if rule.path and self.call.traits.kind == "execute":
            return self._names_a_file(rule.path, writing=rule.kind == "edit")
        if not self.subjects:
            return "the call does not say what it acts on"
        if rule.path is None:
            return any(_names(rule, subject) for subject in self.subjects)
        if self.paths is None:
            return _NO_FILES
        return any(self.paths.forbids(rule.path, place) for place in self.places)

    def allowed_by(self, rules: Sequence[Rule]) -> list[Rule]:
        """A rule for each part, path or subject. It is empty unless each has one."""
        if any(rule.commands for rule in rules):
            script = script_of(self.call)
            if script.doubt or script.has_effects:
                return []
            needs = [
                [rule for rule in rules if rule.commands and rule.commands[0].spells(part.words)]
                for part in script.parts
                if not (part.only_wraps or part.is_guess)
            ]
        elif paths := self.paths:
            needs = [[r for r in rules if r.path and paths.allows(r.path, p)] for p in self.places]
        elif any(rule.argument for rule in rules):
            needs = [[rule for rule in rules if rule.argument and self._has(*rule.argument)]]
        else:
            needs = [[rule for rule in rules if _names(rule, each)] for each in self.subjects]
        return [fitting[0] for fitting in needs] if all(needs) else []

    def _has(self, name: str, pattern: str) -> bool:
        given = self.call.arguments.get(name)
        values = given if isinstance(given, list) else [] if given is None else [given]
        texts = [(each if isinstance(each, str) else json.dumps(each)).lower() for each in values]
        patterns = _TRUE if pattern == "true" else [pattern.lower()]
        return any(fits(each, text) for each in patterns for text in texts)

    def _names_a_file(self, pattern: PathPattern, *, writing: bool) -> bool | str:
        if self.paths is None:
            return writing in self.written and _NO_FILES
        for place, is_written in zip(self.places, self.written, strict=False):
            if is_written == writing and self.paths.forbids(pattern, place):
                return True
        return len(self.written) > MAX_FILES and f"it names more than {MAX_FILES} files"

    def _runs(self, rule: Rule) -> bool | str:
        script = script_of(self.call)

        def fits_all(*, perhaps: bool) -> bool:
            return all(
                any(self._is(pattern, part, perhaps) for part in script.parts)
                for pattern in rule.commands
            )

        if fits_all(perhaps=False):
            return True
        late = "the meaning of its words is known only when it runs"
        return script.doubt or (fits_all(perhaps=True) and late)

    def _is(self, pattern: CommandPattern, part: Part, perhaps: bool) -> bool:
        if self.call.name == "pwsh":
            names = (pattern.words[0], part.words[0])
            wanted, named = (cmdlet_of(name) or name.lower() for name in names)
            # A cmdlet's parameters can be shortened, reordered and written in any case.
            is_cmdlet = wanted == named and any(map(cmdlet_of, names))
            if is_cmdlet and (perhaps or pattern.words[1:] == ("*",)):
                return True
        return pattern.covers(part.words, perhaps=perhaps)


def _names(rule: Rule, subject: str) -> bool:
    if rule.domain is None:
        return rule.subject is not None and fits(rule.subject, subject)
    try:
        host = host_name(urlsplit(subject.strip()).hostname or "") or ""
    except ValueError:  # The tool refuses it for the same reason.
        return False
    # Only a leading * crosses a dot, or `example.*` would fit a stranger's domain.
    wanted, labels = rule.domain.split("."), host.split(".")
    if wanted[0] == "*":
        labels = labels[-len(wanted) :]
    return len(wanted) == len(labels) and all(map(fits, wanted, labels))
