from collections.abc import Sequence

from dsh_agent import Agent
from dsh_attachments import Attachments, Upload
from dsh_kernel import well_formed
from dsh_llm import Image, ImageRef, Message, Source, Text
from dsh_stdio_server._methods import invalid


async def user_message(agent: Agent, parts: Sequence[str | Upload]) -> Message:
    """Texts and images, in their order. It waits for nothing unless there is an image to store."""
    uploads = [part for part in parts if isinstance(part, Upload)]
    images = iter(await _store(agent, uploads) if uploads else ())
    content = tuple(
        Text(text=well_formed(part)) if isinstance(part, str) else Image(attachment=next(images))
        for part in parts
        if isinstance(part, Upload) or part.strip()
    )
    if not content:
        raise invalid("The prompt is empty. Say what the agent should do.")
    return Message(role="user", content=content, source=Source(kind="user"))


async def _store(agent: Agent, uploads: Sequence[Upload]) -> Sequence[ImageRef]:
    if (store := agent.scope.find(Attachments)) is None:
        raise invalid('This profile takes no images. Add [attachments] use = "attachments-local".')
    return await store.save_images(uploads)
