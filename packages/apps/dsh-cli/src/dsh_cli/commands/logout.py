"""Forget a key that `dsh login` stored. It stays valid at the vendor."""

from argparse import ArgumentParser, Namespace

from dsh_command import DONE, add_profile_options, blueprint_from, note, run_until_signal
from dsh_llm import Llm
from dsh_runtime import account_named, credentials_of, open_models


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("provider", metavar="PROVIDER")
    add_profile_options(parser)


def main(options: Namespace) -> int:
    async def forget() -> int:
        async with open_models(blueprint_from(options)) as harness:
            credentials, llm = credentials_of(harness.scope), harness.get(Llm)
            name = options.provider
            if name not in credentials.list():  # Its slot may be gone, and the key still there.
                name = account_named(llm.accounts(), name).name
            was_stored = await credentials.remove(name)
            note(
                f"The key for {name} is forgotten." if was_stored else f"{name} has no stored key."
            )
            for account in llm.accounts().values():
                if account.name == name and account.key_source:
                    note(f"{account.key_source} still gives it one.", "yellow")
        return DONE

    return run_until_signal(forget)
