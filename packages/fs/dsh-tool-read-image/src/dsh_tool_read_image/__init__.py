"""The `read_image` tool."""

from collections.abc import AsyncIterator

from dsh_attachments import MAX_BYTES, Attachments, Upload
from dsh_escalation import Escalation
from dsh_fs import FileSystem
from dsh_kernel import DshError, plugin
from dsh_llm import Llm
from dsh_sandbox import SandboxPolicy
from dsh_tools import Invocation, ToolArgs, ToolResult, Tools, ToolTraits, tool

__all__ = ["tool_read_image"]

_TRAITS = ToolTraits(kind="read", read_only=True, subject="file_path")


class ReadImageArgs(ToolArgs, spellings={"path": "file_path"}):
    file_path: str


@plugin
async def tool_read_image(
    tools: Tools, fs: FileSystem, store: Attachments, llm: Llm, policy: SandboxPolicy | None
) -> AsyncIterator[None]:
    escalation = Escalation(fs.sandbox_mode is not None, policy, None)

    async def read_image(args: ReadImageArgs, call: Invocation) -> ToolResult:
        """Look at a PNG, JPEG, WebP or GIF file."""
        agent = call.agent
        model = agent.options.model
        if llm.model_info(model).takes_images is False:
            message = (
                f"{model.route} takes no images. Tell the user, or examine the file with code."
            )
            raise DshError("UNSUPPORTED_CONTENT", message)
        path = fs.absolute(args.file_path, agent.session.cwd)
        data = await fs.read_bytes(path, MAX_BYTES, policy=await escalation.standing_policy(call))
        image = await store.save_image(Upload(data, path))
        facts = f"{image.media_type}, {image.width}x{image.height}, {image.bytes} bytes"
        text = f"<path>{path}</path>\n<type>image</type>\n<content>\n{facts}\n</content>"
        return ToolResult(text, images=(image,))

    with tools.register(tool(read_image, concurrent=True, traits=_TRAITS)):
        yield
