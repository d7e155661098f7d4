import os

from dsh_acp_server._listing import PAGE_SIZE, page_of
from dsh_session import SessionHeader, SessionPersistence


async def test_pages_hold_each_session_of_the_workspace_once_newest_first(bench):
    async with bench() as b:
        logs = b.scope.get(SessionPersistence)

        async def store(name, time, **header):
            async with logs.create(SessionHeader(id=name, **{"cwd": "/w"} | header)) as writer:
                await writer.append([b"damaged"])
            os.utime(logs.location(name), (time, time))

        names = [f"s:{number:03}" for number in range(PAGE_SIZE + 5)]
        for number, name in enumerate(names):
            await store(name, 1000 + number // 10)
        await store("child", 2000, delegation_depth=1)
        await store("elsewhere", 2000, cwd="/other")
        first = await page_of(logs, "/w", None)
        await store("newer", 3000)
        second = await page_of(logs, "/w", first.next_cursor)
    assert [info.session_id for info in first.sessions + second.sessions] == names[::-1]
    assert (len(first.sessions), second.next_cursor) == (PAGE_SIZE, None)
