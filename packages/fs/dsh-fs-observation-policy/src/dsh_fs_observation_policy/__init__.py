"""Refuses to overwrite a file that the agent has not seen as it is now."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace

from dsh_agent import AGENT_DISPOSED
from dsh_fs import ABSENT, CHANGE_INTENT, FILE_OBSERVED, FileSystem, FsError, Intent, Observed
from dsh_kernel import Config, Events, Next, plugin, well_formed
from dsh_tools import POST_EXECUTE, Outcome, ToolResult

__all__ = ["ObservationConfig", "fs_observation_policy"]


class ObservationConfig(Config):
    strict: bool = False
    """Refuse any edit of a file that is unread or has changed, even if its text occurs once."""


_DEFAULTS = ObservationConfig.model_construct()


@dataclass
class _Knowledge:
    """One agent's. Versions are by the file's key."""

    whole: dict[str, str] = field(default_factory=dict)
    """The version whose content it knows."""
    latest: dict[str, str] = field(default_factory=dict)
    """The version that it last read or left behind."""
    surprises: list[str] = field(default_factory=list)
    """The files that the running call found changed."""

    def learn(self, key: str, observed: Observed) -> None:
        if observed.edited and self.latest.get(key) not in (None, ABSENT, observed.edited):
            self.surprises.append(observed.path)
        if observed.edited in (None, self.whole.get(key)) or observed.version == ABSENT:
            self.whole[key] = observed.version
        self.latest[key] = observed.version


@plugin
async def fs_observation_policy(
    events: Events, fs: FileSystem | None = None, config: ObservationConfig = _DEFAULTS
) -> AsyncIterator[None]:
    known = defaultdict[str, _Knowledge](_Knowledge)

    def key_of(path: str) -> str:
        return fs.key_of(path) if fs else path

    def remember(observed: Observed) -> None:
        known[observed.session_id].learn(key_of(observed.path), observed)

    async def expect(intent: Intent, _: Next[Intent, str | None]) -> str | None:
        if intent.anchored and not config.strict:
            return None
        seen = known[intent.session_id].whole.get(key_of(intent.path))
        if intent.action == "edit" and seen is None:
            raise FsError("FS_NOT_OBSERVED", f"{intent.path} has not been read")
        if intent.action == "edit" and seen == ABSENT:
            raise FsError("FS_NOT_FOUND", f"{intent.path} did not exist when it was last read")
        return seen or ABSENT

    async def tell(outcome: Outcome, rest: Next[Outcome, ToolResult]) -> ToolResult:
        if (agent := known.get(outcome.call.agent.id)) and agent.surprises:
            notes = [
                f"[note: {path} had changed since you last saw it]" for path in agent.surprises
            ]
            agent.surprises.clear()
            text = well_formed("\n".join([outcome.result.text, *notes]))
            outcome = replace(outcome, result=replace(outcome.result, text=text))
        return await rest(outcome)

    with (
        events.on(FILE_OBSERVED, remember),
        events.around(CHANGE_INTENT, expect),
        events.around(POST_EXECUTE, tell),
        events.on(AGENT_DISPOSED, lambda agent: known.pop(agent.id, None)),
    ):
        yield
