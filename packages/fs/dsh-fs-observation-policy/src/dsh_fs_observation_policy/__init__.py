"""Refuses to change a file that the agent has not seen as it is now."""

from collections import defaultdict
from collections.abc import AsyncIterator

from dsh_agent import AGENT_DISPOSED
from dsh_fs import ABSENT, CHANGE_INTENT, FILE_OBSERVED, FileSystem, FsError, Intent, Observed
from dsh_kernel import Events, Next, plugin

__all__ = ["fs_observation_policy"]


@plugin
async def fs_observation_policy(
    events: Events, fs: FileSystem | None = None
) -> AsyncIterator[None]:
    versions: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def key_of(path: str) -> str:
        return fs.key_of(path) if fs else path

    def remember(observed: Observed) -> None:
        versions[observed.session_id][key_of(observed.path)] = observed.version

    async def expect(intent: Intent, _: Next[Intent, str | None]) -> str:
        seen = versions[intent.session_id].get(key_of(intent.path))
        if intent.action == "edit" and seen is None:
            raise FsError("FS_NOT_OBSERVED", f"{intent.path} has not been read")
        if intent.action == "edit" and seen == ABSENT:
            raise FsError("FS_NOT_FOUND", f"{intent.path} did not exist when it was last read")
        return seen or ABSENT

    with (
        events.on(FILE_OBSERVED, remember),
        events.around(CHANGE_INTENT, expect),
        events.on(AGENT_DISPOSED, lambda agent: versions.pop(agent.id, None)),
    ):
        yield
