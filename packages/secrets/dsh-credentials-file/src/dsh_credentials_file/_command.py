"""Running the user's command for a key. It is unconfined, so no workspace has a say in it."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.lowlevel import RunVar

from dsh_credentials import MAX_KEY_LENGTH, checked_key
from dsh_kernel import DshError
from dsh_launch import Launch, current_directory

_MAX_OUTPUT_BYTES = 4 * MAX_KEY_LENGTH
_FAILURE_SECONDS = 5
"""How long a failure stands, so that one step does not ask for a password twice."""


@dataclass
class _Outcome:
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    key: str | None = field(default=None, repr=False)
    failure: DshError | None = None
    failed_at: float = 0


_OUTCOMES = RunVar[dict[tuple[Path, str], _Outcome]]("key commands")
"""Shared by the harnesses of a process, such as a batch's, so that a password manager asks once."""


async def printed_key(
    command: str, path: str | None, launch: Launch, timeout: float, *, fresh: bool
) -> str:
    _OUTCOMES.set(outcomes := _OUTCOMES.get({}))
    outcome = outcomes.setdefault((launch.home, command), _Outcome())
    async with outcome.lock:
        if outcome.key and not fresh:
            return outcome.key
        is_recent = anyio.current_time() < outcome.failed_at + _FAILURE_SECONDS
        if outcome.failure and is_recent and not fresh:
            raise outcome.failure
        try:
            outcome.key = await _key_from(command, safe_path(launch, path), launch, timeout)
        except DshError as error:
            outcome.key, outcome.failure, outcome.failed_at = None, error, anyio.current_time()
            raise
        return outcome.key


def safe_path(launch: Launch, path: str | None = None) -> str:
    """An activated `.venv/bin` is where an agent could plant a program of the same name."""
    # People also log in from their home, and their own programs lie below it.
    places = (launch.cwd, current_directory() or launch.cwd)
    projects = [each for each in places if not Path.home().is_relative_to(each)]
    return os.pathsep.join(
        folder
        for folder in (
            os.get_exec_path(launch.environment) if path is None else path.split(os.pathsep)
        )
        if os.path.isabs(folder)
        and not any(
            Path(spelling).is_relative_to(project)
            for spelling in (folder, os.path.realpath(folder))
            for project in projects
        )
    )


async def _key_from(command: str, path: str, launch: Launch, timeout: float) -> str:
    """Neither the command nor its output is quoted in an error, since both may hold the key."""
    # A password manager needs its own session variables, so only other keys are withheld.
    env = {
        name: value
        for name, value in launch.environment.items()
        if name not in launch.secret_names and not name.endswith(("_API_KEY", "_AUTH_TOKEN"))
    }
    try:
        launch.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with anyio.fail_after(timeout):
            async with await anyio.open_process(
                command,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=launch.home,
                env=env | {"PATH": path},
            ) as process:
                output = await _output_of(process)
        if process.returncode == 0:
            return checked_key(output.decode("utf-8-sig", "replace").lstrip().partition("\n")[0])
        problem = f"exited with {process.returncode}"
        if process.returncode == 127:
            problem += ": a program was not found, or lies in the workspace"
    except TimeoutError:
        problem = f"did not end in {timeout:g} s"
    except DshError:
        problem = "printed no key on its first line"
    except (OSError, ValueError) as error:
        problem = f"failed: {error}"
    remedy = "Try it in your shell, and run `dsh login` again."
    raise DshError("CREDENTIAL_COMMAND_FAILED", f"The command for the key {problem}. {remedy}")


async def _output_of(process: Process) -> bytes:
    """Until it exits. It may leave an agent of its own running, which holds the pipe open."""
    assert process.stdout
    output = b""
    while len(output) <= _MAX_OUTPUT_BYTES:
        has_exited = process.returncode is not None
        try:
            with anyio.move_on_after(0.1) as quiet:
                output += await process.stdout.receive()
        except anyio.EndOfStream:
            return output
        if has_exited and quiet.cancelled_caught:
            return output
    if process.returncode is None:
        process.kill()
    raise ValueError("it printed far more than a key")
