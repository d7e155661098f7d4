"""Store a vendor's key, for the address that its provider has now."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

import anyio

from dsh_command import DONE, add_profile_options, blueprint_from, note, run_until_signal
from dsh_credentials import MAX_KEY_LENGTH, Credentials
from dsh_kernel import DshError, decode_text
from dsh_llm import Account, Llm
from dsh_runtime import Blueprint, Harness, account_named, credentials_of, open_models


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("provider", nargs="?", metavar="PROVIDER", help="with none, it asks")
    parser.add_argument(
        "--command", metavar="COMMAND", help="store a shell command that prints the key instead"
    )
    parser.add_argument("misplaced", nargs="*", help=SUPPRESS)  # argparse would print a key.
    add_profile_options(parser)


def main(options: Namespace) -> int:
    if options.misplaced:
        message = "Give only the provider. dsh asks for the key, or reads it from stdin."
        raise DshError("INVALID_ARGS", message)
    blueprint = blueprint_from(options)
    # Asked outside the event loop, where Ctrl-C ends a prompt at once.
    accounts = anyio.run(_accounts, blueprint)
    account = account_named(accounts, options.provider or _ask_provider(accounts))
    key = "" if options.command else _read_key(account)

    async def store() -> int:
        async with open_models(blueprint) as harness:
            credentials = harness.get(Credentials)
            if options.command:
                await credentials.store_command(account.name, account.address, options.command)
            else:
                await credentials.store(account.name, account.address, key)
            _report(harness, account.name)
        return DONE

    return run_until_signal(store)


async def _accounts(blueprint: Blueprint) -> dict[str, Account]:
    async with open_models(blueprint) as harness:
        credentials_of(harness.scope)
        return harness.get(Llm).accounts()


def _ask_provider(accounts: dict[str, Account]) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        message = f"Name the provider: dsh login PROVIDER. The choices are: {', '.join(accounts)}."
        raise DshError("INVALID_PROVIDER", message)
    menu = {str(number): name for number, name in enumerate(accounts, 1)}
    for number, name in menu.items():
        note(f"{number:>3}  {name}{'  (has a key)' * bool(accounts[name].key_source)}")
    print("Provider: ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip()
    return menu.get(answer, answer)


def _read_key(account: Account) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        return decode_text(sys.stdin.buffer.read(8 * MAX_KEY_LENGTH)) if sys.stdin else ""
    from getpass import getpass

    try:
        return getpass(f"Key for {account.address} (it is not shown): ")
    except EOFError:
        return ""


def _report(harness: Harness, name: str) -> None:
    stored = harness.get(Credentials).list()[name]
    note(f"The key for {stored.address} now comes from {stored.source}.", "green")
    provider, account = next(
        each for each in harness.get(Llm).accounts().items() if each[1].name == name
    )
    if account.key_source != stored.source:
        note(f"{account.key_source} is set too, and is used first.", "yellow")
    if (model := harness.model()).provider == provider:
        note(f"dsh will use {model.route}. To try it: dsh doctor --live")
    else:
        route = f"{provider}/{account.recommended or 'MODEL'}"
        note(f"To use it, pass --model {route}, or choose it once with /model in the chat.")
