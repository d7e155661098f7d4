"""The suite must fail a store that breaks a promise."""

import pytest

from dsh_attachments import Attachments
from dsh_attachments_local import attachments_local
from dsh_kernel import Mount
from dsh_testing.suites.attachments import AttachmentsSuite


@pytest.mark.parametrize(
    "check",
    [
        AttachmentsSuite.test_a_clean_image_keeps_its_bytes,
        AttachmentsSuite.test_a_file_is_kept_as_it_is,
    ],
)
async def test_a_store_that_converts_line_ends_fails(bench, monkeypatch, check):
    async with bench(Mount("attachments", attachments_local)) as b:
        store = b.scope.get(Attachments)
        read = type(store).read

        async def as_text(self, attachment_id):
            return (await read(self, attachment_id)).replace(b"\r\n", b"\n")

        monkeypatch.setattr(type(store), "read", as_text)
        with pytest.raises(AssertionError):
            await check(AttachmentsSuite(), store)
