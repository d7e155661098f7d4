"""What one entry of a tasks file means: a task of ours, or a SWE-bench instance."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
)
from pydantic_core import PydanticCustomError, from_json

from dsh_batch import Checkout, Folder, Task
from dsh_profile import suggestion

Text = Annotated[str, Field(pattern=r"\S")]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise PydanticCustomError("nul", "no command or path can hold a NUL. Remove it")
    return text


_SystemText = Annotated[Text, AfterValidator(_without_nul)]


def _plain_glob(glob: str) -> str:
    """One that could match nothing would protect nothing, and nobody would know."""
    if ".." in glob.split("/") or glob.startswith("~") or glob != glob.strip():
        problem = "a glob starts at the workspace, stays in it, and has no spaces around it"
    elif re.search(r"{.*,.*}|\\", glob):
        problem = "braces and backslashes are not understood. List each glob, with / between names"
    elif not glob.strip("!/"):
        problem = "a glob must name something"
    else:
        return glob
    raise PydanticCustomError("glob", "{problem}", {"problem": problem})


def _listed(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str) else value


_Glob = Annotated[_SystemText, Field(max_length=1000), AfterValidator(_plain_glob)]
_Globs = Annotated[list[_Glob], Field(max_length=1000), BeforeValidator(_listed)]
_Tags = Annotated[
    list[Annotated[Text, Field(max_length=200)]], Field(max_length=100), BeforeValidator(_listed)
]


class _Own(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Text = Field(max_length=1000)
    prompt: Text
    workspace: _SystemText | None = None
    setup: _SystemText | None = None
    verify: _SystemText | None = None
    set: dict[str, JsonValue] | None = None
    hidden: _SystemText | None = None
    protect: _Globs = []
    tags: _Tags = []


class _Instance(BaseModel):
    """The other fields hold the answer and its tests, and never reach the agent."""

    instance_id: Text = Field(max_length=1000)
    problem_statement: Text
    repo: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    base_commit: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")
    setup: _SystemText | None = None
    verify: _SystemText | None = None
    hidden: _SystemText | None = None
    protect: _Globs = []
    tags: JsonValue = None
    """Some data sets have a column of this name, in a shape of their own."""


class Entry(NamedTuple):
    task: Task
    settings: dict[str, object]
    hidden: Path | None
    """It is packed only when an attempt is about to start."""
    tags: tuple[str, ...]


def parse_entry(text: str, beside: Path, repos: Path | None) -> Entry:
    """Relative paths start at `beside`. Raises `ValueError` with words for the user."""
    try:
        fields = from_json(text, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        problem = str(error).replace(" line 1 column", " column")
        raise ValueError(f"this is not JSON: {problem}. Write one task on each line.") from None
    if not isinstance(fields, dict):
        raise ValueError('a task is an object, such as {"id": "a", "prompt": "..."}.')
    try:
        if "instance_id" in fields:
            return _of_instance(_Instance.model_validate(fields), beside, repos)
        return _of_own(_Own.model_validate(fields), beside)
    except ValidationError as invalid:
        problems = (_in_words(str(e["loc"][0]), e["type"], e["msg"]) for e in invalid.errors())
        raise ValueError(" ".join(problems)) from None


def _in_words(key: str, kind: str, message: str) -> str:
    if kind == "extra_forbidden":
        return f"{key[:80]}: unknown key. {suggestion(key, _Own.model_fields)}"
    if kind == "string_pattern_mismatch":
        wanted = {"repo": "be OWNER/NAME", "base_commit": "be a commit's whole hash"}
        return f"{key}: must {wanted.get(key, 'not be blank')}."
    return f"{key}: {message}."


def _of_own(own: _Own, beside: Path) -> Entry:
    path = _directory("workspace", own.workspace, beside)
    task = Task(own.id, own.prompt, Folder(path) if path else None)
    return _entry(task, own, beside, dict(own.set or {}))


def _entry(task: Task, keys: _Own | _Instance, beside: Path, settings: dict[str, object]) -> Entry:
    if (keys.hidden or keys.protect) and not keys.verify:
        raise ValueError("hidden and protect prepare the workspace for verify. Add that command.")
    task = task._replace(setup=keys.setup, verify=keys.verify, protect=tuple(keys.protect))
    listed = _listed(keys.tags)
    tags = [tag for tag in listed if isinstance(tag, str)] if isinstance(listed, list) else []
    return Entry(task, settings, _directory("hidden", keys.hidden, beside), (*dict.fromkeys(tags),))


def _directory(key: str, name: str | None, beside: Path) -> Path | None:
    if name is None:
        return None
    if not (path := (beside / Path(name).expanduser()).resolve()).is_dir():
        raise ValueError(f"{key}: {path} is not a directory.")
    return path


def _of_instance(instance: _Instance, beside: Path, repos: Path | None) -> Entry:
    if repos is None:
        raise ValueError("a SWE-bench instance needs --repos DIR, a directory of clones.")
    owner, name = instance.repo.split("/")
    places = [repos / f"{owner}__{name}", repos / owner / name, repos / name]
    if not (clone := next(filter(Path.is_dir, places), None)):
        raise ValueError(f"there is no clone of {instance.repo}. Clone it to {places[0]}.")
    checkout = Checkout(clone.resolve(), instance.base_commit)
    prompt = instance.problem_statement
    return _entry(Task(instance.instance_id, prompt, checkout), instance, beside, {})
