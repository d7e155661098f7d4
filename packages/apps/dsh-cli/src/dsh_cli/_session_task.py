"""`dsh sessions task`: opens the session's world, and says what to run next."""

import shlex
from argparse import Namespace
from pathlib import Path

from dsh_checkpoint import Checkpoints
from dsh_command import blueprint_from, mounts_providing, note, print_json
from dsh_kernel import DshError, open_scope
from dsh_launch import NOTICE
from dsh_network import Network
from dsh_sandbox import SandboxPolicy
from dsh_session import SessionPersistence, StoredLog
from dsh_session_task import TASKS, Wishes, episode_of, make_task
from dsh_shell import Shell
from dsh_subprocess import Subprocess


async def write_task(store: SessionPersistence, log: StoredLog, options: Namespace) -> None:
    episode = await episode_of(store, log, options.turn)
    home = log.header.worktree.workspace if log.header.worktree else None
    # The policy's relative paths start there.
    options.cwd = next((each for each in (episode.root, home) if each and Path(each).is_dir()), ".")
    services = [Checkpoints, Network, SandboxPolicy, Shell, Subprocess]
    async with open_scope(*mounts_providing(services, blueprint_from(options).mounts())) as world:
        if not (world.find(Checkpoints) and world.find(Shell)):
            message = "This needs a profile with checkpoints and a shell, such as the session's."
            raise DshError("INVALID_USAGE", message)
        # With the profile's own, since a task's setting takes the place of those.
        hosts = options.allow_host and list(world.get(SandboxPolicy).network_rules.allow_hosts)
        wishes = Wishes(
            *(options.name, options.prompt, options.verify, options.setup),
            tags=options.tag,
            keep=options.keep,
            settings={"sandbox-policy.allow_hosts": hosts} if hosts else None,
            trial=not options.no_trial,
        )
        with world.events.on(NOTICE, note):
            task = await make_task(world, episode, options.into.absolute(), wishes, note)
    if options.json:
        print_json(task)
        return
    note(f"Added {task['id']} to {options.into / TASKS}. To compare two models on it:")
    tasks, *outs = (_argument(options.into / name) for name in (TASKS, "run-a", "run-b"))
    for out, model in zip(outs, (episode.model or "PROVIDER/MODEL", "PROVIDER/MODEL"), strict=True):
        print(f"dsh batch {tasks} --out {out} --attempts 3 --model {shlex.quote(model)}")
    print("dsh compare", *outs)


def _argument(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
