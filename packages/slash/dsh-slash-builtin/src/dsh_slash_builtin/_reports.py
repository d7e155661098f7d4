"""Commands that show how things stand."""

from dsh_agent import Agent
from dsh_compaction import Compaction
from dsh_jobs import Jobs
from dsh_kernel import DshError
from dsh_launch import Launch
from dsh_llm import Llm, dollars
from dsh_permissions import Permissions
from dsh_sandbox import SandboxPolicy
from dsh_session import SPENDING
from dsh_skill import Skills
from dsh_slash import Frontend, SlashCommands
from dsh_subagent import Subagents


async def show_help(frontend: Frontend, _: str) -> None:
    registry = frontend.agent.scope.get(SlashCommands)
    choices = await registry.completions(frontend.agent)  # A skill may have taken a name.
    frontend.show_table([(c.label, c.detail) for c in choices if c.value in registry.commands])


async def show_jobs(frontend: Frontend, argument: str) -> None:
    agent = frontend.agent
    jobs = agent.scope.find(Jobs)
    match argument.split():
        case ["kill", job_id]:
            job = agent.scope.get(Jobs).get(agent, job_id)
            job.kill("stopped by the user")
            frontend.show(f"{job.id}: {job.summary}")
        case [] if jobs and (listed := jobs.list(agent)):
            frontend.show_table([(job.id, job.summary, job.work.label) for job in listed])
        case []:
            frontend.show("There are no background jobs.")
        case _:
            raise DshError("INVALID_ARGS", "Write /jobs, or /jobs kill ID.")


async def show_agents(frontend: Frontend, _: str) -> None:
    subagents = frontend.agent.scope.find(Subagents)
    depths, rows = {frontend.agent.id: 0}, []
    listed = await subagents.list(frontend.agent, descendants=True) if subagents else ()
    for child, parent_id, running in listed:
        depth = depths.get(parent_id, 0)
        depths[child.id] = depth + 1
        status = "running" if running else "ended"
        rows.append(("  " * depth + child.id, child.provider, status, child.label))
    if rows:
        frontend.show_table(rows)
    else:
        frontend.show("This session has no subagents.")


async def show_skills(frontend: Frontend, _: str) -> None:
    rows: list[tuple[str, str]] = []
    if skills := frontend.agent.scope.find(Skills):
        catalog = await skills.catalog(frontend.agent.session)
        commands = frontend.agent.scope.get(SlashCommands).commands
        for name, skill in catalog.skills.items():
            is_taken = skill.for_user and name in commands and not commands[name].gives_way
            rows.append(("/" * (skill.for_user and not is_taken) + name, skill.description))
        rows += [("broken", f"{each.location}: {each.reason}") for each in catalog.broken]
    if rows:
        frontend.show_table(rows)
    else:
        frontend.show("There are no skills.")


async def show_no_servers(frontend: Frontend, _: str) -> None:
    """With any server, the MCP plugin has its own command of this name."""
    frontend.show("No MCP server is set up. `dsh mcp add` adds one, and `dsh trust` a project's.")


async def show_status(frontend: Frontend, _: str) -> None:
    agent, scope = frontend.agent, frontend.agent.scope
    model, permissions = agent.options.model, scope.find(Permissions)
    effort = f", with effort {model.reasoning_effort}" if model.reasoning_effort else ""
    account = scope.get(Llm).adapter(model.provider).account()
    rows = [
        ("session", agent.id),
        ("workspace", agent.session.cwd or "none"),
        ("profile", scope.get(Launch).profile),
        ("model", model.route + effort),
        ("key", (account and account.key_source) or "none"),
        ("permission", permissions.current(agent.session) if permissions else "unconfined"),
    ]
    if policies := scope.find(SandboxPolicy):
        policy, listed = await policies.resolve(agent.session), policies.network_rules.allow_hosts
        is_open = policy.network or policy.mode == "danger-full-access"
        rows.append(("hosts", "any" if is_open else ", ".join([*listed, "those that you allow"])))
    frontend.show_table([*rows, *await _spending(agent)])


async def show_cost(frontend: Frontend, _: str) -> None:
    frontend.show_table(await _spending(frontend.agent))


async def _spending(agent: Agent) -> list[tuple[str, str]]:
    spent = agent.session.project(SPENDING).session
    usage = spent.usage
    rows = [
        ("input", f"{usage.prompt_tokens:,} tokens, {usage.cache_read_tokens or 0:,} cached"),
        ("output", f"{usage.output_tokens:,} tokens"),
        ("cost", dollars(None if spent.has_unknown_cost else spent.cost or 0)),
    ]
    if compaction := agent.scope.find(Compaction):
        tokens, window = await compaction.context_use(agent)
        rows.append(("context", f"about {tokens:,}{f' of {window:,}' if window else ''} tokens"))
    return rows
