async def test_list_and_interrupt(family):
    async with family() as f:
        assert (await f.bench.call("list_agents")).text == "(no subagents)"
        done, _ = await f.subagents.run("spawn", f.task("a", "ok", label="two\nlines"))
        busy = f.subagents.start("fork", f.task("b", gate := f.gate()))
        await gate.reached.wait()
        calls = [
            ("list_agents", {}),
            ("interrupt_agent", {"agent_id": done.id}),
            ("interrupt_agent", {"agent_id": busy.id}),
        ]
        await f.bench.say("root", calls, "ok", "ok")
        heard = f.heard("root")
        assert f"{done.id} [spawn] inactive: two lines\n{busy.id} [fork] running: b" in heard
        assert f"{done.id} is not running.\n{busy.id} was interrupted." in heard
        assert "ended: aborted" in heard


async def test_descendants_name_their_parents(family):
    async with family(max_depth=2) as f:
        await f.run("first", [f.delegating("second", "2")], "1")
        assert "second" not in (await f.bench.call("list_agents")).text
        listing = (await f.bench.call("list_agents", scope="descendants")).text
        assert listing.endswith(f"second (under {f.started[0].child.id})")


async def test_bad_messages_are_refused(family):
    async with family() as f:
        orphan = await f.bench.call("send_message", agent_id="parent", message="hello")
        empty = await f.bench.call("send_message", agent_id="x", message=" ")
        assert (orphan.error_code, empty.error_code) == ("UNAUTHORIZED", "INVALID_ARGS")
