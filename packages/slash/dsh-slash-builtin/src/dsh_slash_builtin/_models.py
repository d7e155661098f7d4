"""Choosing a model, and storing the key for one."""

from collections.abc import Sequence

from dsh_kernel import DshError
from dsh_llm import Account, CallConfig, Llm, ModelInfo, check_effort
from dsh_runtime import account_named, choose_model, credentials_of
from dsh_slash import Choice, Frontend

_MOST_NAMED = 6


async def pick_model(frontend: Frontend, argument: str) -> None:
    llm, current = frontend.agent.scope.get(Llm), frontend.agent.options.model
    name, _, effort = (part.strip() for part in argument.partition(" "))
    provider, _, rest = name.partition("/")
    if not (rest and provider in llm.list_providers()):
        usable = await llm.discover_models()
        if name:
            name = _only_match(name, usable, llm)
        else:
            first = [] if usable and llm.problem(current.provider) else [current]
            models = {each.route: each for each in (*first, *llm.recommended_models(), *usable)}
            choices = [Choice(r, r, _summary(llm.model_info(m))) for r, m in models.items()]
            name = await frontend.pick("Choose a model", choices, current.route) or ""
            effort = (name == current.route and current.reasoning_effort) or ""
    if name:
        _use(frontend, CallConfig.parse(name), effort)


async def log_in(frontend: Frontend, argument: str) -> None:
    if len(argument.split()) > 1:
        raise DshError("INVALID_ARGS", "Write /login PROVIDER alone. It then asks for the key.")
    llm, credentials = frontend.agent.scope.get(Llm), credentials_of(frontend.agent.scope)
    accounts = llm.accounts()
    choices = [Choice(name, name, _state_of(account)) for name, account in accounts.items()]
    if not (name := argument or await frontend.pick("Choose a vendor", choices)):
        return
    account = account_named(accounts, name)
    provider = next(name for name, each in accounts.items() if each is account)
    if not (argument or account.problem or account.key_source):
        if await _pick_served(frontend, provider):
            return
        frontend.show(f"{account.address} lists no model. Start it, or give it a key.")
    if key := await frontend.ask_secret(f"Paste the key for {account.address}"):
        await credentials.store(account.name, account.address, key)
        stored = credentials.list()[account.name]
        frontend.show(f"The key is stored in {stored.source}.")
        if account.key_source not in (None, stored.source):
            frontend.show(f"{account.key_source} is set too, and is used first.")
        if llm.problem(frontend.agent.options.model.provider) and account.recommended:
            _use(frontend, CallConfig(provider=provider, model=account.recommended))


def _state_of(account: Account) -> str:
    return "has a key" if account.key_source else "" if account.problem else "may need no key"


async def _pick_served(frontend: Frontend, provider: str) -> bool:
    """Whether the provider's server lists any model."""
    adapter = frontend.agent.scope.get(Llm).adapter(provider)
    await adapter.discover()
    routes = [f"{provider}/{model}" for model in adapter.list_models()]
    if routes and (route := await frontend.pick("Choose a model", [Choice(r, r) for r in routes])):
        _use(frontend, CallConfig.parse(route))
    return bool(routes)


def _use(frontend: Frontend, model: CallConfig, effort: str = "") -> None:
    llm = frontend.agent.scope.get(Llm)
    check_effort(model.route, effort or None, llm.model_info(model).reasoning_efforts)
    choose_model(frontend.agent, model.model_copy(update={"reasoning_effort": effort or None}))
    frontend.show(f"The model is now {model.route}{f', with effort {effort}' if effort else ''}.")
    if problem := llm.problem(model.provider):
        frontend.show(problem)


def _only_match(part: str, models: Sequence[CallConfig], llm: Llm) -> str:
    """A whole name or its end is preferred, so that `sonnet-5` is not lost to `sonnet-5-5`."""
    wanted = part.lower()
    found = [each.route for each in models if wanted in each.route.lower()]
    ending = [route for route in found if route.lower().endswith((f"/{wanted}", f"-{wanted}"))]
    whole = [each.route for each in models if each.model.lower() == wanted]
    if len(best := whole or (ending if wanted[-1].isdigit() else []) or found) == 1:
        return best[0]
    if best:
        named = ", ".join(best[:_MOST_NAMED]) + ", ..." * (len(best) > _MOST_NAMED)
        raise DshError("INVALID_MODEL", f'"{part}" fits {len(best)} models: {named}. Give more.')
    message = (
        f'No usable model has "{part}" in its name. /model lists them, and /login adds a vendor. '
        f"Any other is written PROVIDER/MODEL, with one of: {', '.join(llm.list_providers())}."
    )
    raise DshError("INVALID_MODEL", message)


def _summary(info: ModelInfo) -> str:
    window = f"{info.window // 1000:,}K" if info.window else ""
    price = f"${info.price.input:.4g}/${info.price.output:.4g}" if info.price else ""
    return f"{window} {price}".strip()
