"""From an episode to a task on disk, whose check has been seen to tell work from no work."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_checkpoint import Checkpoints, Comparison, Workspace
from dsh_kernel import DshError, Scope
from dsh_sandbox import SandboxPolicy
from dsh_secrets import redact, secret_values
from dsh_session_task._checks import Check
from dsh_session_task._episode import Episode
from dsh_session_task._sorting import (
    freeing,
    is_cache,
    is_shared_with_pytest,
    is_test,
    part_for_pytest,
    protection,
    secrets_among,
)
from dsh_session_task._tasks_file import drafting, publish
from dsh_session_task._world import World
from dsh_shell import Shell
from dsh_subprocess import Subprocess
from dsh_verifier import Verdict

_ANYWAY = "--no-trial writes the task as it is."


class Wishes(NamedTuple):
    """What the user says beyond the session."""

    name: str | None = None
    prompt: str | None = None
    verify: str | None = None
    setup: str | None = None
    tags: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Globs of files to keep, though their names look like those of secrets."""
    settings: Mapping[str, object] | None = None
    trial: bool = True


class _Copies(NamedTuple):
    """Folders in the world."""

    start: str
    end: str | None
    comparison: Comparison


async def make_task(
    scope: Scope, episode: Episode, folder: Path, wishes: Wishes, say: Callable[[str], None]
) -> dict[str, object]:
    """Add a task to `folder`, and give its entry. After an error nothing has been written.

    Raises `INVALID_CHECK`, `INVALID_OUTPUT`, or as `Checkpoints` does.
    """
    check, prompt = _check(episode, wishes), _prompt(episode, wishes, say)
    say(f"Check: {check.command}  (from {check.origin})")
    policies = scope.find(SandboxPolicy)
    policy = await policies.resolve() if policies else None
    world = World(scope.get(Subprocess), scope.get(Shell), policy)
    name = wishes.name or _name(episode)
    with drafting(folder, name) as draft:
        copies = await _copies(scope.get(Checkpoints), world, episode, say)
        protect = await _gather(world, copies, draft, check.command, wishes.keep, say)
        if wishes.trial:
            await _try(world, copies, draft / "hidden", check.command, wishes.setup, say)
        entry = {
            "id": name,
            "prompt": prompt,
            "workspace": f"{name}/workspace",
            "setup": wishes.setup,
            "verify": check.command,
            "hidden": (draft / "hidden").exists() and f"{name}/hidden",
            "protect": protect,
            "tags": list(dict.fromkeys(wishes.tags)),
            "set": wishes.settings,
        }
        publish(draft, folder, task := {key: value for key, value in entry.items() if value})
    return dict(task)


def _name(episode: Episode) -> str:
    span = "-".join(map(str, dict.fromkeys([episode.turns[0], episode.turns[-1]])))
    return episode.session if episode.is_whole else f"{episode.session}-turn-{span}"


def _check(episode: Episode, wishes: Wishes) -> Check:
    if check := Check(wishes.verify, "--verify") if wishes.verify else episode.check:
        return check
    raise DshError(
        "INVALID_CHECK",
        "The session had no goal and ran no tests that passed, so nothing says when the task is "
        'done. Name a command that does: --verify "make test"',
    )


def _prompt(episode: Episode, wishes: Wishes, say: Callable[[str], None]) -> str:
    if wishes.prompt:
        return wishes.prompt
    if not episode.prompt.strip():
        raise DshError("INVALID_USAGE", "These turns have no prompt. Give one with --prompt.")
    if len(episode.turns) > 1:
        say(f"The prompt joins those of turns {_some(episode.turns)}. --prompt replaces it.")
    if episode.follows_others:
        say("The agent will not know the earlier turns. If the prompt needs them, use --prompt.")
    if episode.has_images:
        say("A task's prompt is text, so the images are left out.")
    if (prompt := redact(episode.prompt, secret_values(os.environ))) != episode.prompt:
        say("A secret from your environment is hidden in the prompt.")
    return prompt


async def _copies(
    checkpoints: Checkpoints, world: World, episode: Episode, say: Callable[[str], None]
) -> _Copies:
    scratch = await world.processes.temp_directory(f"task-{os.urandom(8).hex()}")
    workspace = Workspace.under(world.policy, episode.root)
    async with world.standing_in_for(episode.root):
        try:
            start = await checkpoints.export(workspace, episode.start, f"{scratch}/start")
        except DshError as error:
            if error.code not in ("CHECKPOINT_MISSING", "CHECKPOINT_UNAVAILABLE"):
                raise
            remedy = "If the session ran elsewhere, give the --profile and --set that it had."
            raise DshError(error.code, f"{error} {remedy}") from None
        try:
            if episode.end:
                comparison = await checkpoints.compare(workspace, episode.start, episode.end)
                end = await checkpoints.export(workspace, episode.end, f"{scratch}/end")
                return _Copies(start, end, comparison)
        except DshError as error:
            if error.code != "CHECKPOINT_MISSING":
                raise
        say("The last turn's end was not recorded, so tests that the session wrote are left out.")
        unchanged = await checkpoints.compare(workspace, episode.start, episode.start)
        return _Copies(start, None, unchanged)


async def _gather(
    world: World,
    copies: _Copies,
    draft: Path,
    check: str,
    keep: Sequence[str],
    say: Callable[[str], None],
) -> list[str]:
    """Fill `draft`, and give the globs to protect."""
    changes = copies.comparison.changes
    files = await world.files(copies.start)
    made = await world.files(copies.end) if copies.end else set()
    if secrets := secrets_among(files | made, keep):
        for folder in filter(None, (copies.start, copies.end)):
            await world.remove(folder, secrets)
        say(f"Left out, as they may hold secrets: {_some(secrets)}. --keep GLOB keeps one.")
    await world.download(copies.start, draft / "workspace")
    written = [path for path in made.difference(secrets) if path in changes]
    if copies.end and (hidden := sorted(path for path in written if is_test(path, check))):
        await world.download(copies.end, draft / "hidden", hidden)
        say(f"Hidden until the agent stops: {_some(hidden)}. The prompt must name what they use.")
    if protect := protection(files.difference(secrets), changes, check):
        say(f"Protected: {_some(protect)}")
    if protect or (draft / "hidden").exists():
        changed = (files | made).intersection(changes).difference(secrets)
        if work := await _work(world, copies, changed, check):
            say(f"Never put back, as the session's work changed them: {_some(work)}")
        protect += freeing(work)
    if missing := _missing(copies):
        say(f"Not in the task, as no checkpoint holds it: {_some(missing)}. --setup can make it.")
    return protect


async def _work(world: World, copies: _Copies, changed: set[str], check: str) -> list[str]:
    """What the session changed besides tests, which a guarded task might take for tampering."""
    work = {path for path in changed if not (is_test(path, check) or is_cache(path))}
    for path in [*filter(is_shared_with_pytest, work)]:
        before, after = [await world.read(f"{top}/{path}") for top in (copies.start, copies.end)]
        if part_for_pytest(before) == part_for_pytest(after):
            work.remove(path)
    return sorted(work)


def _missing(copies: _Copies) -> list[str]:
    return sorted(path for path in copies.comparison.left_out if not is_cache(path))


async def _try(
    world: World,
    copies: _Copies,
    hidden: Path,
    check: str,
    setup: str | None,
    say: Callable[[str], None],
) -> None:
    async def verdict_in(folder: str) -> Verdict:
        if setup and not (done := await world.run(folder, setup)).passed:
            remedy = "Mend --setup. If it needs the network, add --allow-host HOST."
            raise _useless("The setup command fails", done, remedy)
        if hidden.exists() and not (done := await world.lay_over(folder, hidden)).passed:
            raise _useless("The hidden files could not be laid over a copy", done, "")
        return await world.run(folder, check)

    say("Trying the check on copies of the files before and after the session's work.")
    if (before := await verdict_in(copies.start)).passed:
        remedy = (
            "Give --verify a command that fails until the work is done, and that does not reach "
            "the original project, as an editable install would."
        )
        raise _useless("The check passes before any work is done", before, remedy)
    if copies.end and not (after := await verdict_in(copies.end)).passed:
        needs = _some(_missing(copies)) or "something that is not in the task"
        remedy = f"If it needs {needs}, add --setup COMMAND. The session may also have failed."
        raise _useless("The check fails even on the session's own result", after, remedy)
    say(
        f"It fails before the work ({before.ending})"
        + (", and passes after." if copies.end else ".")
    )


def _useless(problem: str, verdict: Verdict, remedy: str) -> DshError:
    lines = verdict.report.strip()[-1500:].split("\n")[-15:]
    output = "".join(f"  {line}\n" for line in lines if line)
    advice = " ".join(filter(None, ["No task was written.", remedy, _ANYWAY]))
    return DshError("INVALID_CHECK", f"{problem}:\n{output}{advice}")


def _some(items: Sequence[object], limit: int = 8) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more
