"""What one entry of a tasks file means: a task of ours, or a SWE-bench instance."""

from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic_core import PydanticCustomError, from_json

from dsh_batch import Checkout, Folder, Task
from dsh_profile import suggestion

Text = Annotated[str, Field(pattern=r"\S")]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise PydanticCustomError("nul", "no command or path can hold a NUL. Remove it")
    return text


_SystemText = Annotated[Text, AfterValidator(_without_nul)]


class _Own(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Text = Field(max_length=1000)
    prompt: Text
    workspace: _SystemText | None = None
    setup: _SystemText | None = None
    verify: _SystemText | None = None
    set: dict[str, JsonValue] | None = None


class _Instance(BaseModel):
    """The other fields hold the answer and its tests, and never reach the agent."""

    instance_id: Text = Field(max_length=1000)
    problem_statement: Text
    repo: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    base_commit: str = Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")
    setup: _SystemText | None = None
    verify: _SystemText | None = None


class Entry(NamedTuple):
    task: Task
    settings: dict[str, object]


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
            return _of_instance(_Instance.model_validate(fields), repos)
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
    folder = (
        Folder((beside / Path(own.workspace).expanduser()).resolve()) if own.workspace else None
    )
    if folder and not folder.path.is_dir():
        raise ValueError(f"workspace: {folder.path} is not a directory.")
    return Entry(Task(own.id, own.prompt, folder, own.setup, own.verify), dict(own.set or {}))


def _of_instance(instance: _Instance, repos: Path | None) -> Entry:
    if repos is None:
        raise ValueError("a SWE-bench instance needs --repos DIR, a directory of clones.")
    owner, name = instance.repo.split("/")
    places = [repos / f"{owner}__{name}", repos / owner / name, repos / name]
    if not (clone := next(filter(Path.is_dir, places), None)):
        raise ValueError(f"there is no clone of {instance.repo}. Clone it to {places[0]}.")
    checkout = Checkout(clone.resolve(), instance.base_commit)
    prompt = instance.problem_statement
    return Entry(Task(instance.instance_id, prompt, checkout, instance.setup, instance.verify), {})
