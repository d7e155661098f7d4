"""Turning one slot's settings into its plugin's `Config`."""

import json
import os
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dsh_kernel import Config, Plugin
from dsh_profile._layers import ProfileError, Setting, Typed
from dsh_profile._suggestions import suggestion

SLOT_KEYS = ("use", "enabled")
TOP_KEYS = ("extends", "description", "model")


def keys_of(plugin: Plugin) -> list[str]:
    fields = plugin.config.model_fields if plugin.config else {}
    return [field.alias or name for name, field in fields.items()]


def build_config(
    slot: str, settings: Mapping[str, Setting], plugins: Mapping[str, Plugin]
) -> Config | None:
    model, known = plugins[slot].config, keys_of(plugins[slot])
    problems = [
        f"{setting.origin}: [{slot}] {key}: unknown key. {_where_it_belongs(key, known, plugins)}"
        for key, setting in settings.items()
        if key not in (*known, *SLOT_KEYS) and not setting.carried
    ]
    config = None
    if model:
        try:
            config = _validate(model, {key: settings[key] for key in known if key in settings})
        except ValidationError as invalid:
            problems += _explain(slot, settings, invalid.errors())
    if problems:
        raise ProfileError(*problems)
    return config


def plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    return value.value if isinstance(value, Typed) else value


def values_of(config: Config | None) -> dict[str, Any]:
    """Every setting as JSON. Sets are sorted, so that it is the same in every process."""
    if config is None:
        return {}
    dumped = config.model_dump(mode="json", by_alias=True)
    values: dict[str, Any] = _with_sets_sorted(dumped, config.model_dump(by_alias=True))
    return values


def _with_sets_sorted(dumped: Any, held: object) -> Any:
    if isinstance(dumped, list) and isinstance(held, Set):
        return sorted(dumped, key=json.dumps)
    if isinstance(dumped, list) and isinstance(held, list | tuple) and len(held) == len(dumped):
        return list(map(_with_sets_sorted, dumped, held))
    if isinstance(dumped, dict) and isinstance(held, dict):
        return {key: _with_sets_sorted(each, held.get(key)) for key, each in dumped.items()}
    return dumped


def _defaults_need_no_check(model: type[Config]) -> bool:
    return not (
        model.__pydantic_decorators__.model_validators
        or model.model_config.get("validate_default")
        or any(each.is_required() or each.validate_default for each in model.model_fields.values())
    )


def _validate(model: type[Config], settings: Mapping[str, Setting]) -> Config:
    if not settings and _defaults_need_no_check(model):
        return model.model_construct()  # Spares building a validator for every plugin at launch.
    values = {}
    for key, setting in settings.items():
        annotation = model.model_fields[key].annotation if key in model.model_fields else None
        types, value = {annotation, *get_args(annotation)}, setting.value
        if isinstance(value, Typed) and types & {str, Path} and type(value.value) not in types:
            value = value.text
        if Path in types and isinstance(value, str):
            value = setting.base / os.path.expanduser(value)
        values[key] = plain(value)
    # As JSON, because strict validation then takes a list for a tuple and text for a path.
    return model.model_validate_json(json.dumps(values, default=str))


def _explain(
    slot: str, settings: Mapping[str, Setting], errors: list[ErrorDetails]
) -> Iterator[str]:
    anywhere = list(settings.values())[-1]
    explained = set()
    for error in errors:
        key = str(error["loc"][0]) if error["loc"] else ""
        # A union reports once for each of its members.
        if key in explained:
            continue
        explained.add(key)
        problem = error["msg"].removeprefix("Value error, ").rstrip(".")
        if error["type"] == "missing" and len(error["loc"]) == 1:
            problem = f"this must be set, in the profile or by --set {slot}.{key}=..."
        elif error["type"] in ("bool_type", "int_type", "float_type"):
            problem += ", written without quotes."
        else:
            problem += "."
        inner = [str(part) for part in error["loc"][1:] if part not in ("str", "FromEnv")]
        place = f"[{slot}] {'.'.join([key, *inner])}:" if key else f"[{slot}]"
        yield f"{settings.get(key, anywhere).origin}: {place} {problem}"


def _where_it_belongs(key: str, known: list[str], plugins: Mapping[str, Plugin]) -> str:
    if key in TOP_KEYS:
        return "It belongs at the top of the file, before any table."
    if owners := [f"[{slot}]" for slot, plugin in plugins.items() if key in keys_of(plugin)]:
        return f"It belongs under {' or '.join(owners)}."
    return suggestion(key, [*known, *SLOT_KEYS])
