"""Which model an agent gets when the caller names none."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_agent import Agent
from dsh_credentials import Credentials
from dsh_kernel import DshError, Scope
from dsh_launch import NOTICE, Launch
from dsh_llm import Account, CallConfig, Llm
from dsh_private_file import write_whole
from dsh_session import (
    FellBack,
    ModelChosen,
    Projection,
    RequestHeaderChanged,
    Session,
    SessionEvent,
    TurnEnded,
)

_FILE = "last-model.json"
_MAX_BYTES = 64 * 1024


class _Last(NamedTuple):
    model: CallConfig | None = None
    is_falling_back: bool = False


def _apply(last: _Last, event: SessionEvent) -> _Last:
    match event.record:
        case ModelChosen(config=config):
            return last._replace(model=config)
        case RequestHeaderChanged(header=header) if not last.is_falling_back:
            return _Last(header.config)
        case TurnEnded():
            return _Last(last.model)
        case FellBack():
            return last._replace(is_falling_back=True)
    return last


_LAST = Projection(_Last, _apply, eager=True)


def last_model(session: Session) -> CallConfig | None:
    """A fallback finishes one turn, and does not become the session's model."""
    return session.project(_LAST).model


def choose_model(agent: Agent, model: CallConfig) -> None:
    """A person's choice: for the agent's next step, for its resumes, and for new sessions."""
    agent.options = replace(agent.options, model=model)
    record_choice(agent, model)


def record_choice(agent: Agent, model: CallConfig) -> None:
    """For an interface that gives the agent its new model later."""
    agent.session.append(ModelChosen(config=model))
    if launch := agent.scope.find(Launch):
        try:
            remember_model(launch.home, model)
        except OSError as error:
            agent.events.emit(NOTICE, f"The model cannot be remembered for new sessions: {error}")


def remember_model(home: Path, model: CallConfig) -> None:
    if model.provider != "replay":
        write_whole(home / _FILE, model.model_dump_json(exclude_none=True))


def remembered_model(home: Path) -> CallConfig | None:
    """`None` also for a file that cannot be read, which the next choice replaces."""
    try:
        with (home / _FILE).open("rb") as file:
            return CallConfig.model_validate_json(file.read(_MAX_BYTES))
    except (OSError, ValueError):
        return None


def default_model(llm: Llm, home: Path, shipped: CallConfig) -> CallConfig:
    """Among several vendors, dsh picks none: the code would go where nobody asked it to."""
    for model in filter(None, (remembered_model(home), shipped)):
        if model.provider in llm.list_providers() and not llm.problem(model.provider):
            return model
    return ready[0] if len(ready := llm.recommended_models()) == 1 else shipped


def passed_over(home: Path, used: CallConfig) -> str | None:
    """A notice, if `used` takes the place of the model that was last chosen."""
    if (remembered := remembered_model(home)) == used or not (home / _FILE).exists():
        return None
    lost = (
        f"{remembered.route} lacks its key or its slot"
        if remembered
        else f"{home / _FILE} is damaged"
    )
    return f"Using {used.route}, since {lost}. Choose a model again with /model."


def credentials_of(scope: Scope) -> Credentials:
    """A store that is missing or damaged is reported now, before anyone types a key."""
    if (credentials := scope.find(Credentials)) is None:
        message = 'This profile stores no keys. Add [credentials] with use = "credentials-file".'
        raise DshError("NO_PROVIDER", message)
    credentials.list()
    return credentials


def account_named(accounts: Mapping[str, Account], name: str) -> Account:
    """`deepseek` will do for `deepseek-official`, and `openai-responses` for `openai`."""
    wanted = name.strip().lower()
    found = (
        [accounts[name]]
        if name in accounts
        else [
            account
            for provider, account in accounts.items()
            if wanted in (provider.partition("-")[0], f"{provider}-responses")
        ]
    )
    if len(found) != 1:
        # The name is not repeated, as it may be a key that was typed in the wrong place.
        message = f"No provider has that name. The choices are: {', '.join(accounts)}."
        raise DshError("INVALID_PROVIDER", message)
    if not found[0].address:
        raise DshError("INVALID_BASE_URL", found[0].problem or "The provider has no address.")
    return found[0]
