import asyncio
import json
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from shlex import quote
from typing import Any, override

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed import base as installed
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field, JsonValue

from dsh_harbor._bundle import PYTHON, Platform, bundle, constraints_in, find_uv

_ROOT = "/installed-agent/dsh"
_PYTHON = f"{_ROOT}/{PYTHON} -I"
_DSH = f"{_PYTHON} {_ROOT}/lib/python3.*/site-packages/bin/dsh"
_UNCONFINED = (
    "dsh runs without a sandbox of its own: the task's container is the sandbox. Commands can do "
    "whatever the container's user can, and that includes reading the model's key."
)
_PROVIDERS = {"deepseek": "deepseek-official", "google": "gemini"}
"""Where Harbor's name is not dsh's."""
_FAMILIES = {"deepseek-official": "deepseek", "openai-responses": "openai"}
"""Where a provider's variables are not named after it."""
_ERRORS: dict[str, type[Exception]] = {
    "AUTH": installed.AgentAuthenticationError,
    "MISSING_CREDENTIAL": installed.AgentAuthenticationError,
    "QUOTA": installed.ApiUsageLimitError,
    "RATE_LIMIT": installed.ApiRateLimitError,
    "SERVER": installed.ApiInternalServerError,
    "UNREACHABLE": installed.NetworkConnectionError,
    "TRANSPORT": installed.ApiConnectionClosedError,
    "TIMEOUT": installed.ApiResponseStalledError,
    "CONTEXT_WINDOW_EXCEEDED": installed.ContextWindowExceededError,
}
"""Harbor decides by the class whether to try again."""
_STOP = """
if [ ! -e outcome.json ] && kill -INT "$(cat pid)"; then
  for second in $(seq 20); do [ -e outcome.json ] || sleep 1; done
  [ -e outcome.json ] || kill -KILL "$(cat pid)"
fi
"""


class DshOptions(InstalledAgentOptions):
    wheels: Path = Field(
        default=Path(__file__).parents[3] / "dist", description="Where tools/wheels built them."
    )
    extras: str = Field(
        default="images", pattern=r"^[a-z0-9,-]*$", description="Of dsh-harness, between commas."
    )
    set: dict[str, JsonValue] = Field(default={}, description="Settings, by SLOT.KEY.")


class Dsh(installed.BaseInstalledAgent):
    capabilities = AgentCapabilities(
        atif=True, base_url=True, native_config=True, reasoning_effort=True, skills=True
    )
    MODEL_CONNECTION = ModelConnectionSpec()
    options_model = DshOptions
    options: DshOptions

    @staticmethod
    @override
    def name() -> str:
        return "dsh"

    @classmethod
    @override
    def preflight(cls, kwargs: dict[str, Any] | None = None, env: Any = None) -> None:
        options = cls.parse_options(kwargs, env)
        assert isinstance(options, DshOptions)
        if options.version:
            raise ValueError("dsh's version is that of its wheels. Name them: --ak wheels=DIR")
        if options.config is not None and not Path(str(options.config)).is_file():
            raise ValueError("config must be the path of a dsh profile. For settings, use `set`.")
        if not options.skip_install:
            constraints_in(options.wheels)
            find_uv()

    @override
    def get_version_command(self) -> str:
        return f"{_DSH} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("dsh ")

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "tar"))
        asking = "uname -m; case $(ldd /bin/sh 2>&1) in *musl*) echo musl;; *) echo gnu;; esac"
        platform = Platform(*(await self.exec_as_root(environment, asking)).stdout.split()[-2:])
        options = self.options
        archive = await asyncio.to_thread(bundle, options.wheels, options.extras, platform)
        await environment.upload_file(archive, f"{_ROOT}.tar.gz")
        unpack = f"tar -xzof {_ROOT}.tar.gz -C /installed-agent && rm {_ROOT}.tar.gz"
        await self.exec_as_root(environment, f"{unpack} && chmod -R a+rX {_ROOT} && {_DSH} --help")

    @override
    @installed.with_prompt_template
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        self.logger.warning(_UNCONFINED)
        home, logs = quote(self._home), quote(str(self.environment_logs_dir))
        await self._furnish(instruction, environment)
        try:
            output = f"{logs}/dsh.txt"
            start = (
                f"{_PYTHON} {_ROOT}/driver.py {self._private}/job.json </dev/null >>{output} 2>&1"
            )
            command = f"echo {quote(_UNCONFINED)} >{output} && {start}"
            await self.exec_as_agent(environment, command, self._variables())
        finally:
            # When time is up Harbor cancels this call, which ends nothing in the container.
            export = f'{_DSH} sessions export "$(cat session)" --profile {self._profile}'
            export += " --format atif -o ../trajectory.json"
            command = f"cd {home} && {_STOP} [ ! -e session ] || {export} 2>>../dsh.txt"
            await environment.exec(command, env={"DSH_HOME": self._home}, timeout_sec=120)
        read = await environment.exec(f"cat {home}/outcome.json")
        if read.return_code:
            raise installed.NonZeroAgentExitCodeError("dsh died. See dsh.txt in the agent's logs.")
        outcome = json.loads(read.stdout or "")
        if outcome["reason"] == "error":
            kind = _ERRORS.get(outcome["code"], installed.NonZeroAgentExitCodeError)
            raise kind(f"{outcome['code']}: {outcome['message']}")

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        try:
            totals = json.loads((self.logs_dir / "trajectory.json").read_bytes())["final_metrics"]
        except (OSError, ValueError, LookupError, TypeError):
            self.logger.warning("dsh left no trajectory. See dsh.txt in the agent's logs.")
            return
        context.n_input_tokens = totals.get("total_prompt_tokens")
        context.n_cache_tokens = totals.get("total_cached_tokens")
        context.n_output_tokens = totals.get("total_completion_tokens")
        context.cost_usd = totals.get("total_cost_usd")

    @property
    def _home(self) -> str:
        """Among the logs, so that Harbor keeps the sessions."""
        return str(self.environment_logs_dir / "dsh")

    @cached_property
    def _private(self) -> str:
        """Apart from the logs, as the user's settings may hold a key."""
        return f"/tmp/dsh-job-{token_hex(8)}"

    @property
    def _profile(self) -> str:
        return f"{self._private}/own.toml" if self.config_source else "harbor"

    @property
    def _route(self) -> tuple[str, str]:
        provider, _, model = (self.model_name or "").partition("/")
        if not model:
            raise ValueError("Name the model as PROVIDER/MODEL: -m anthropic/claude-sonnet-5-5")
        return _PROVIDERS.get(provider, provider), model

    def _variables(self) -> dict[str, str]:
        """The key and the address of this one provider."""
        provider, connection = self._route[0], self.model_connection
        prefix = _FAMILIES.get(provider, provider).upper().replace("-", "_")
        given = {"API_KEY": connection.api_key, "BASE_URL": connection.user_supplied_base_url}
        variables = {"DSH_HOME": self._home}
        for suffix, value in given.items():
            if value := value or self._get_env(f"{prefix}_{suffix}"):
                variables[f"{prefix}_{suffix}"] = value
        return variables

    async def _furnish(self, instruction: str, environment: BaseEnvironment) -> None:
        """The instruction travels in a file, as a command line has a size limit."""
        provider, model = self._route
        settings: dict[str, JsonValue] = {}
        if effort := self.options.reasoning_effort:
            settings[f"llm-{provider.removesuffix('-official')}.reasoning_effort"] = effort
        if self.skills_dir:
            settings["skill-filesystem.folder"] = self.skills_dir
        shipped = Path(__file__).with_name("harbor.toml").read_text()
        files = {f"{self._home}/profiles/harbor.toml": shipped}
        if isinstance(own := self.config_source, Path):
            files[self._profile] = own.read_text(encoding="utf-8-sig")
        job = {
            "instruction": instruction,
            "model": f"{provider}/{model}",
            "profile": self._profile,
            "set": settings | self.options.set,
        }
        home = quote(self._home)
        clear = "rm -f pid session outcome.json ../trajectory.json"
        make = f"mkdir -p {home}/profiles && mkdir -p -m 700 {self._private}"
        await self.exec_as_agent(environment, f"{make} && cd {home} && {clear}")
        for path, text in (files | {f"{self._private}/job.json": json.dumps(job)}).items():
            await self._upload_config_text(
                environment, content=text, remote_path=path, filename="file"
            )
