"""`dsh run --attach FILE`. The files are on this machine, wherever the agent works."""

from collections.abc import Sequence
from pathlib import Path

from anyio import to_thread

from dsh_agent import Agent
from dsh_attachments import MAX_BYTES, AttachmentError, Attachments, Upload, message_with
from dsh_fs import FileSystem
from dsh_kernel import DshError
from dsh_llm import Image, Llm, Message


async def with_attachments(task: str, paths: Sequence[Path], agent: Agent) -> Message:
    if not paths:
        return Message.from_user(task)
    if not (store := agent.scope.find(Attachments)):
        raise _invalid(
            'This profile stores no attachments. Extend "default", or the images bundle.'
        )
    uploads = [await to_thread.run_sync(_read, path) for path in paths]
    fs, model = agent.scope.find(FileSystem), agent.options.model
    try:
        message = await message_with(
            task, uploads, store, fs.process_path_from_host_path if fs else None
        )
    except AttachmentError as error:
        raise (error if error.code == "ATTACHMENT_WRITE_FAILED" else _invalid(str(error))) from None
    info = agent.scope.get(Llm).model_info(model)
    if info.takes_images is False and any(isinstance(block, Image) for block in message.content):
        raise _invalid(f"{model.route} takes no images. Choose one that does with --model.")
    return message


def _read(path: Path) -> Upload:
    try:
        if not path.is_file():
            raise _invalid(f"{path} is not a file.")
        with path.open("rb") as file:
            return Upload(file.read(MAX_BYTES + 1), path.name)
    except OSError as error:
        raise _invalid(f"Cannot read {path}: {error.strerror}.") from None


def _invalid(problem: str) -> DshError:
    return DshError("INVALID_ATTACHMENT", f"--attach: {problem}")
