"""List the models of the vendors that have a key, and of the local servers that answer."""

from argparse import ArgumentParser, Namespace

from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    blueprint_from,
    note,
    print_json,
    print_table,
    run_until_signal,
)
from dsh_credentials import Credentials
from dsh_kernel import DshError
from dsh_llm import CallConfig, Llm, ModelInfo, Price
from dsh_runtime import open_models


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    async def show() -> int:
        async with open_models(blueprint_from(options)) as harness:
            llm, default = harness.get(Llm), harness.model().route
            models = [(each, llm.model_info(each)) for each in await llm.discover_models()]
            if credentials := harness.scope.find(Credentials):
                _warn_if_unreadable(credentials)
        if options.json:
            print_json([_as_json(*each, default) for each in models])
        elif models:
            headings = ["MODEL", "WINDOW", "OUTPUT", "$ IN", "$ OUT", "IMAGES", "EFFORTS"]
            print_table(headings, [_row(*each, default) for each in models])
            note("Prices are for a million tokens. * marks the model for a new session.", "dim")
        if not models:
            note("No vendor has a key, and no local server answered. Run `dsh login`.", "yellow")
        return DONE

    return run_until_signal(show)


def _warn_if_unreadable(credentials: Credentials) -> None:
    try:
        credentials.list()
    except DshError as error:
        note(str(error), "yellow")


def _as_json(model: CallConfig, info: ModelInfo, default: str) -> dict[str, object]:
    return {
        "model": model.route,
        "default": model.route == default,
        "window": info.window,
        "max_output_tokens": info.max_output_tokens,
        "reasoning_efforts": info.reasoning_efforts,
        "takes_images": info.takes_images,
        "price": info.price and {name: getattr(info.price, name) for name in Price.model_fields},
    }


def _row(model: CallConfig, info: ModelInfo, default: str) -> list[str]:
    rates = (info.price.input, info.price.output) if info.price else (None, None)
    return [
        model.route + " *" * (model.route == default),
        *(f"{size:,}" if size else "?" for size in (info.window, info.max_output_tokens)),
        *("?" if rate is None else f"{rate:.4g}" for rate in rates),
        {True: "yes", False: "no", None: "?"}[info.takes_images],
        " ".join(info.reasoning_efforts or ()),
    ]
