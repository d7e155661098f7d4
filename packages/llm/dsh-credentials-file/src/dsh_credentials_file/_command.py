"""Running the user's command for a key. It is unconfined, so the workspace has no say in it."""

import os
import subprocess
from pathlib import Path

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from dsh_credentials import MAX_KEY_LENGTH, checked_key
from dsh_kernel import DshError
from dsh_launch import Launch

_MAX_OUTPUT_BYTES = 4 * MAX_KEY_LENGTH


async def printed_key(command: str, launch: Launch, timeout: float) -> str:
    """Neither the command nor its output is quoted in an error, since both may hold the key."""
    try:
        launch.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with anyio.fail_after(timeout):
            code, output = await _run(command, launch)
        if code == 0:
            return checked_key(output.decode("utf-8-sig", "replace").lstrip().partition("\n")[0])
        problem = f"exited with {code}"
        if code == 127:
            problem += ": a program was not found, or lies in the workspace"
    except TimeoutError:
        problem = f"did not end in {timeout:g} s"
    except DshError:
        problem = "printed no key on its first line"
    except (OSError, ValueError) as error:
        problem = f"failed: {error}"
    remedy = "Try it in your shell, or replace it with `dsh login`."
    raise DshError("CREDENTIAL_COMMAND_FAILED", f"The command for the key {problem}. {remedy}")


async def _run(command: str, launch: Launch) -> tuple[int, bytes]:
    async with await anyio.open_process(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=launch.home,
        env=_environment(launch),
    ) as process:
        assert process.stdout
        output = BufferedByteReceiveStream(process.stdout)
        try:
            await output.receive_exactly(_MAX_OUTPUT_BYTES)
        except anyio.IncompleteRead:
            return await process.wait(), output.buffer
        process.kill()
    raise ValueError("it printed far more than a key")


def _environment(launch: Launch) -> dict[str, str]:
    """A password manager needs its own session variables, so only other keys are withheld."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in launch.secret_names and not name.endswith(("_API_KEY", "_AUTH_TOKEN"))
    }
    folders = (folder for folder in os.get_exec_path() if not _is_the_agents(folder, launch.cwd))
    return inherited | {"PATH": os.pathsep.join(folders)}


def _is_the_agents(folder: str, workspace: Path) -> bool:
    """An activated `.venv/bin` is where an agent could plant a program of the same name."""
    paths = (Path(os.path.abspath(folder)), Path(os.path.realpath(folder)))
    # People also log in from their home, and their own programs lie below it.
    is_project = not Path.home().is_relative_to(workspace)
    return is_project and any(path.is_relative_to(workspace) for path in paths)
