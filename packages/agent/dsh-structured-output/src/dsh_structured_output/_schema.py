"""JSON Schema. Its libraries are slow to import, so this module is loaded when first used."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, exceptions, validators
from pydantic import JsonValue
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from dsh_kernel import DshError


def checker_of(schema: Mapping[str, Any]) -> Callable[[JsonValue], None]:
    """The checker raises `ValueError` for a mismatch."""
    if not isinstance(schema.get("$schema", ""), str):
        raise _invalid("$schema must be a string")
    try:
        dialect = validators.validator_for(schema, default=Draft202012Validator)
    except ValueError:
        raise _invalid("$schema must be an address") from None
    _require_valid(schema, dialect)
    validator = dialect(schema, registry=Registry())

    def check(value: JsonValue) -> None:
        try:
            if error := exceptions.best_match(validator.iter_errors(value)):
                raise ValueError(f"{error.json_path}: {error.message}")
        except Unresolvable as missing:
            raise ValueError(_dangling(missing.ref)) from None
        except RecursionError:
            raise ValueError("the schema's references go round in a circle") from None
        except OverflowError:
            raise ValueError("a number is too large to check") from None

    return check


def _require_valid(schema: Mapping[str, Any], dialect: Any) -> None:
    try:
        json.dumps(dict(schema), allow_nan=False)
        dialect.check_schema(dict(schema))
        _require_references(Resource.from_contents(schema, DRAFT202012), dialect)
    except SchemaError as error:
        raise _invalid(f"{error.json_path}: {error.message:.500}") from None
    except RecursionError:
        raise _invalid("it is nested too deeply") from None
    except (OverflowError, ValueError) as error:  # A pattern's repeat count, NaN or infinity.
        raise _invalid(str(error)) from None


def _require_references(root: Resource[Any], dialect: Any) -> None:
    """Now, and not once the model has been paid for the whole task."""
    pending = [(root, Registry[Any]().resolver_with_root(root))]
    checked = {id(root.contents)}
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, Mapping):
            reference = resource.contents.get("$ref")
            try:
                # A dialect's own schema is known without being held.
                if isinstance(reference, str) and "//json-schema.org/" not in reference:
                    target = resolver.lookup(reference).contents
                    # It may point at a part, such as a default, that was not checked as a schema.
                    if id(target) not in checked:
                        checked.add(id(target))
                        dialect.check_schema(target)
            except (Unresolvable, TypeError, ValueError):
                raise _invalid(_dangling(str(reference))) from None
            children = (c for c in resource.subresources() if isinstance(c.contents, Mapping))
            pending += ((child, resolver.in_subresource(child)) for child in children)


def _dangling(reference: str) -> str:
    return f"the schema refers to {reference}, which it does not hold"


def _invalid(problem: str) -> DshError:
    return DshError("INVALID_SCHEMA", f"This is not a valid JSON Schema: {problem}.")
