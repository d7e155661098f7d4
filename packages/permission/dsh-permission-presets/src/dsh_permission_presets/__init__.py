"""Named pairs of sandbox mode and approval policy."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from pydantic import Field, model_validator
from typing_extensions import override

from dsh_agent import AGENT_CREATED, AGENT_DISPOSED, TURN, Agent, PlannedTurn
from dsh_approval import Approval, ApprovalPolicy
from dsh_fs import FileSystem
from dsh_kernel import Config, DshError, Events, Next, provider
from dsh_permissions import CUSTOM, Permissions
from dsh_plan import PLAN, PlanMode
from dsh_sandbox import MODES, SandboxMode, SandboxPolicy
from dsh_session import POSITION, Projection, Record, Session, TurnReason
from dsh_shell import Shell

__all__ = ["Preset", "PresetChosen", "PresetsConfig", "permission_presets"]

_Settings = tuple[SandboxMode, ApprovalPolicy]
_BUILT_IN: dict[str, _Settings] = {
    "read-only": ("read-only", "ask"),
    "workspace-write": ("workspace-write", "ask"),
    "danger-full-access": ("danger-full-access", "never"),
}


class Preset(Config):
    mode: SandboxMode
    """The sandbox's mode."""
    approval: ApprovalPolicy = "ask"
    """`never` refuses without asking."""


class PresetsConfig(Config):
    presets: dict[str, Preset] = Field(default={})
    """Your own, by name."""
    default_preset: str | None = None
    """Written into each new session."""

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        if CUSTOM in self.presets:
            raise ValueError(f'"{CUSTOM}" is reserved; give the preset another name')
        names = [*_BUILT_IN, *self.presets]
        if self.default_preset not in (None, *names):
            raise ValueError(f"default_preset must be one of {', '.join(names)}")
        return self


class PresetChosen(Record):
    """The user chose a permission preset."""

    type = "permission/preset"
    name: str


_CHOSEN = Projection[str | None](
    lambda: None,
    lambda name, event: event.record.name if isinstance(event.record, PresetChosen) else name,
    eager=True,
)


class Presets(Permissions):
    def __init__(
        self,
        presets: Mapping[str, _Settings],
        policy: SandboxPolicy,
        approval: Approval,
        unconfined: Sequence[str],
        plan: PlanMode | None = None,
    ) -> None:
        self._plan = plan
        self._presets = presets
        self._policy = policy
        self._approval = approval
        self._unconfined = unconfined
        self._waiting: dict[str, str] = {}

    @property
    @override
    def names(self) -> Sequence[str]:
        return tuple(dict.fromkeys([*self._presets, *([PLAN] if self._plan else [])]))

    @override
    def set(self, session: Session, name: str) -> None:
        if self._plan and name == PLAN and name not in self._presets:
            if waiting := self._waiting.get(session.id):
                self.set(session, waiting)
            self._plan.set(session, on=True)
            return
        if name not in self._presets:
            message = f'There is no preset "{name}". Choose one of {", ".join(self.names)}.'
            raise DshError("UNKNOWN_PRESET", message)
        mode, approval = self._presets[name]
        if self._unconfined and mode != "danger-full-access":
            message = f"This profile cannot enforce {name}. {' '.join(self._unconfined)}"
            raise DshError("CANNOT_CONFINE", message)
        self._waiting.pop(session.id, None)
        if self._plan:
            self._plan.set(session, on=False)
        # A first choice is written in full, so that it outlives a change to the profile.
        first = session.project(_CHOSEN) is None
        if session.project(_CHOSEN) != name:
            session.append(PresetChosen(name=name))
        if first or self._policy.mode(session) != mode:
            self._policy.set_mode(session, mode)
        if self._approval.policy(session) != approval:
            self._approval.set_policy(session, approval)

    @override
    def set_on_use(self, session: Session, name: str) -> None:
        with self.beneath_plan(session):
            preset, now = self._presets.get(name), self._policy.mode(session)
            if preset and not self._unconfined and MODES.index(preset[0]) > MODES.index(now):
                self._waiting[session.id] = name
            else:
                self.set(session, name)

    @contextmanager
    def beneath_plan(self, session: Session) -> Iterator[None]:
        """A choice that was not made in a planning session is for afterwards."""
        plan = self._plan if self._plan and self._plan.is_on(session) else None
        if plan:
            plan.set(session, on=False)
        try:
            yield
        finally:
            if plan:
                plan.set(session, on=True)

    async def apply_waiting(
        self, turn: PlannedTurn, rest: Next[PlannedTurn, TurnReason]
    ) -> TurnReason:
        session = turn.agent.session
        if name := self._waiting.get(session.id):
            with self.beneath_plan(session):
                self.set(session, name)
        return await rest(turn)

    def was_chosen(self, session: Session) -> bool:
        return bool(session.project(_CHOSEN) or session.id in self._waiting)

    def forget(self, agent: Agent) -> None:
        self._waiting.pop(agent.session.id, None)

    @override
    def current(self, session: Session) -> str:
        return PLAN if self._plan and self._plan.is_on(session) else self.after_plan(session)

    @override
    def after_plan(self, session: Session) -> str:
        if waiting := self._waiting.get(session.id):
            return waiting
        mode = (self._plan and self._plan.afterwards(session)) or self._policy.mode(session)
        actual = (
            "danger-full-access" if self._unconfined else mode,
            self._approval.policy(session),
        )
        fitting = [name for name, settings in self._presets.items() if settings == actual]
        chosen = session.project(_CHOSEN)
        return chosen if chosen and chosen in fitting else next(iter(fitting), CUSTOM)


@provider(Permissions)
async def permission_presets(
    config: PresetsConfig,
    policy: SandboxPolicy,
    approval: Approval,
    shell: Shell | None,
    files: FileSystem | None,
    events: Events,
    plan: PlanMode | None = None,
) -> AsyncIterator[Permissions]:
    unconfined = [
        f'[{slot}] is unconfined: use a confining provider there, such as "{remedy}".'
        for slot, service, remedy in (("shell", shell, "bash-sandbox"), ("fs", files, "fs-sandbox"))
        if service is not None and service.sandbox_mode is None
    ]
    own = {name: (preset.mode, preset.approval) for name, preset in config.presets.items()}
    presets = Presets(_BUILT_IN | own, policy, approval, unconfined, plan)

    async def apply_default(agent: Agent, rest: Next[Agent, None]) -> None:
        session = agent.session
        used = session.project(POSITION).turn or presets.was_chosen(session)
        if config.default_preset and not (used or session.header.delegation_depth):
            with presets.beneath_plan(session):
                presets.set(session, config.default_preset)
        await rest(agent)

    with (
        events.around(AGENT_CREATED, apply_default),
        events.around(TURN, presets.apply_waiting),
        events.on(AGENT_DISPOSED, presets.forget),
    ):
        yield presets
