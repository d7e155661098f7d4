"""Makes an agent end its turn with a value of a given shape."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import to_json

from dsh_agent import PRE_STEP, TURN_STOPPING, Agent, PreStep, StepInput
from dsh_kernel import Next
from dsh_llm import Message, ToolSpec
from dsh_tools import Invocation, Tool, ToolResult, Tools, ToolTraits, parameters_of

__all__ = ["StructuredOutput", "output_of_model", "output_of_schema"]

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

MAX_MISSES = 3
_NAME = "structured_output"
_DESCRIPTION = "Give your final answer. Call it once, when the task is done: it ends your turn."

_TRAITS = ToolTraits(read_only=True)


class StructuredOutput(Generic[T]):
    """One expected answer. A mismatch or a forgotten call gets two more tries."""

    def __init__(
        self, parameters: dict[str, Any], parse: Callable[[Mapping[str, JsonValue]], T]
    ) -> None:
        """`parse` raises `ValueError` for a mismatch."""
        self.value: T | None = None
        self.problem: str | None = f"the model never called {_NAME}"
        """Why there is no value, or `None` once there is one."""
        self._spec = ToolSpec(name=_NAME, description=_DESCRIPTION, parameters=parameters)
        self._parse = parse
        self._misses = 0

    @contextmanager
    def expected_of(self, agent: Agent) -> Iterator[None]:
        async def remind(stopping: Agent, rest: Next[Agent, None]) -> None:
            if stopping is agent and self.problem:
                self._misses += 1
                if self._misses < MAX_MISSES:
                    agent.steer(Message.from_plugin(_NAME, f"Call {_NAME} with your answer."))
            await rest(stopping)

        async def outdate(step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
            """As after a goal's check has failed: the answer was given before the work was done."""
            if step.agent is agent and not self.problem:
                self.value, self._misses = None, 0
                self.problem = f"the model worked on, and did not call {_NAME} again"
            return await rest(step)

        async def receive(call: Invocation) -> ToolResult:
            if call.agent is not agent:
                return ToolResult.error("DENIED", "this tool is your parent's; answer in text")
            return self._accept(call.arguments)

        with (
            agent.scope.get(Tools).register(Tool(self._spec, receive, traits=_TRAITS)),
            agent.events.around(TURN_STOPPING, remind),
            agent.events.around(PRE_STEP, outdate),
        ):
            yield

    def _accept(self, arguments: Mapping[str, JsonValue]) -> ToolResult:
        try:
            self.value, self.problem = self._parse(arguments), None
        except ValueError as error:
            self._misses += 1
            self.problem = f"the answer does not fit the schema: {str(error)[:2000]}"
            return ToolResult(
                f"Error: {self.problem}",
                error_code="INVALID_OUTPUT",
                ends_turn=self._misses >= MAX_MISSES,
            )
        return ToolResult("Recorded.", ends_turn=True)


def output_of_model(model: type[M]) -> StructuredOutput[M]:
    def parse(arguments: Mapping[str, JsonValue]) -> M:
        try:
            return model.model_validate_json(to_json(arguments))
        except ValidationError as invalid:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            raise ValueError("; ".join(problems)) from None

    return StructuredOutput(parameters_of(model), parse)


def output_of_schema(schema: Mapping[str, Any]) -> StructuredOutput[JsonValue]:
    """Raises `INVALID_SCHEMA`. References outside the schema are never fetched."""
    from dsh_structured_output._schema import checker_of

    check = checker_of(schema)
    # A tool's arguments must be an object, so any other shape travels in one.
    boxed = schema.get("type") != "object"

    def parse(arguments: Mapping[str, JsonValue]) -> JsonValue:
        if boxed and "value" not in arguments:
            raise ValueError('put the answer in the argument "value"')
        value = arguments["value"] if boxed else dict(arguments)
        check(value)
        return value

    if not boxed:
        return StructuredOutput(dict(schema), parse)
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    inner = {key: value for key, value in schema.items() if key not in shared}
    box = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
    return StructuredOutput(box | shared, parse)
