import pytest

from dsh_kernel import DshError
from dsh_llm import Message
from dsh_session import HISTORY, SystemMessage, UserMessage
from dsh_system_prompt import Section, SystemPrompt


async def test_sections_sort_and_only_templates_expand_once(bench):
    async with bench() as b:
        prompt = b.agent.scope.get(SystemPrompt)
        with (
            prompt.variable("trick", lambda _: "{{model}}"),
            prompt.section(Section("identity", -100, "{{provider}} {{trick}}", template=True)),
            prompt.section(Section("b", 5, "foreign {{cwd}}")),
            prompt.section(Section("a", 5, "first")),
            prompt.section(Section("empty", 1, " ")),
        ):
            assembled = await prompt.assemble(b.agent)
            shared = await b.scope.get(SystemPrompt).assemble(b.agent)
    assert assembled.system == "queued {{model}}\n\nfirst\n\nforeign {{cwd}}"
    assert shared.system.startswith("You are dsh")


async def test_a_complete_section_stands_alone_and_mistakes_are_named(bench):
    async with bench() as b:
        prompt = b.scope.get(SystemPrompt)
        with prompt.section(Section("all", 0, "only this", complete=True)):
            assert (await prompt.assemble(b.agent)).system == "only this"
            with (
                prompt.section(Section("too", 0, "", complete=True)),
                pytest.raises(DshError, match="all and too"),
            ):
                await prompt.assemble(b.agent)
        with prompt.section(Section("typo", 0, "{{modle}}", template=True)):
            assert "{{modle}}" in (await b.say("go")).error.message


async def test_a_fact_is_told_when_it_changes_or_leaves_the_history(bench):
    fact = "sunny"

    async def weather(agent):
        return fact

    async with bench() as b:
        session = b.agent.session
        with b.scope.get(SystemPrompt).context("weather", weather):
            await b.say("a", "1")
            await b.say("b", "2")
            fact = "rain"
            await b.say("c", "3")
            seqs = session.project(HISTORY).seqs
            session.append(
                UserMessage(message=Message.from_user("summary")), replaces=(seqs[0], seqs[-1])
            )
            await b.say("d", "4")
        said = [[message.text for message in request.messages] for request in b.model.requests]
        assert said[2] == ["a", "sunny", "1", "b", "2", "c", "rain"]
        assert said[3] == ["summary", "d", "rain"]
        assert len(b.records(SystemMessage)) == 1
