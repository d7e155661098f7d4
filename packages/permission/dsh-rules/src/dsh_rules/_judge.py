"""Which rule decides a call."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh_fs import FileSystem
from dsh_rules._case import Case
from dsh_rules._paths import Paths
from dsh_rules._record import Decision
from dsh_rules._rule import Rule, parse_rule
from dsh_tools import Invocation


class Verdict(NamedTuple):
    decision: Decision
    rule: str
    """For `ask`, every rule that applies or may, so that a kept answer skips no other."""
    doubt: str | None = None
    """Why the rule may or may not apply. The decision is then `ask`."""


class Judge:
    def __init__(self, allow: Sequence[str], ask: Sequence[str], deny: Sequence[str]) -> None:
        self._allowing = [parse_rule(text, allows=True) for text in allow]
        lists: dict[Decision, Sequence[str]] = {"deny": deny, "ask": ask}
        self.forbidding = [
            (decision, parse_rule(text, allows=False))
            for decision, texts in lists.items()
            for text in texts
        ]

    async def objection(self, call: Invocation) -> Verdict | None:
        """The first `deny` that applies. Else whatever asks, or may apply."""
        binding = [(decision, rule) for decision, rule in self.forbidding if _binds(rule, call)]
        case = await Case.of(call, [rule for _, rule in binding])
        findings = [(decision, rule, case.is_forbidden_by(rule)) for decision, rule in binding]
        for decision, rule, found in findings:
            if decision == "deny" and found is True:
                return Verdict("deny", rule.text)
        asking = {rule.text: found for _, rule, found in findings if found} | self._escaped(call)
        doubt = next((why for why in asking.values() if isinstance(why, str)), None)
        return Verdict("ask", ", ".join(asking), doubt) if asking else None

    def _escaped(self, call: Invocation) -> dict[str, str]:
        """Another product's agent runs its own tools, so the user must know that it is let go."""
        if not call.traits.external or any(
            rule.tool == call.name.lower() and not rule.kind for rule in self._allowing
        ):
            return {}
        why = f'no rule binds another program. To let it work, add "{call.name}" to allow'
        return {r.text: why for _, r in self.forbidding if r.kind in ("execute", "read", "edit")}

    async def allowance(self, call: Invocation) -> Verdict | None:
        """The `allow` rules that together cover all of the call, if nothing objects to it."""
        binding = [rule for rule in self._allowing if rule.binds(call.name, call.traits)]
        if not binding or await self.objection(call):
            return None
        whole = [rule for rule in binding if not rule.has_pattern][:1]
        used = whole or (await Case.of(call, binding)).allowed_by(binding)
        return Verdict("allow", ", ".join(dict.fromkeys(r.text for r in used))) if used else None

    async def hidden(self, call: Invocation, files: Sequence[str]) -> dict[str, Verdict]:
        """Those of `files` that a rule keeps from being read without asking."""
        reading = [(decision, rule) for decision, rule in self.forbidding if rule.kind == "read"]
        if not (reading and files):
            return {}
        paths = Paths(call.agent.scope.get(FileSystem), call)
        places = await paths.resolve(files, [rule.path for _, rule in reading if rule.path])
        return {
            file: Verdict(decision, rule.text)
            for file, place in zip(files, places, strict=True)
            for decision, rule in reversed(reading)
            if rule.path is None or paths.forbids(rule.path, place)
        }


def _binds(rule: Rule, call: Invocation) -> bool:
    # A change answers with a diff, which shows the file.
    shows_it = rule.kind == "read" and call.traits.kind == "edit"
    may_name_it = rule.path is not None and (shows_it or call.traits.kind == "execute")
    return may_name_it or rule.binds(call.name, call.traits)
