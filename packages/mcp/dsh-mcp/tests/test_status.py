"""Which `/mcp` an agent has."""

from dsh_kernel import Mount, plugin
from dsh_slash import SlashCommand, SlashCommands
from dsh_slash_builtin import slash_builtin
from dsh_slash_registry import slash_registry

SLASH = (Mount("slash-commands", slash_registry), Mount("slash-builtin", slash_builtin))


@plugin
async def own_command(commands: SlashCommands):
    with commands.register(SlashCommand("mcp", "my own", print)):
        yield


async def test_the_servers_command_hides_the_built_in_one_and_not_a_users(bench, stub):
    async def summary(*mounts):
        async with bench(*SLASH, *mounts) as b:
            return b.agent.scope.get(SlashCommands).commands["mcp"].summary

    assert "prompts" not in await summary()
    assert "prompts" in await summary(stub("a"), stub("b"))
    assert await summary(stub("a"), Mount("mine", own_command)) == "my own"
