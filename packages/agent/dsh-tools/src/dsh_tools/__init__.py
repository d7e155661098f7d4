"""The tool seam: what a tool is, and the one pipeline that every call passes."""

from dsh_session import ToolTraits
from dsh_tools._arguments import ToolArgs, parameters_of, parse_arguments
from dsh_tools._service import (
    EXECUTE,
    POST_EXECUTE,
    PRE_EXECUTE,
    TOOL_RESULT,
    Allow,
    Ask,
    Batch,
    Decision,
    Deny,
    Guard,
    InnerCall,
    Outcome,
    Tools,
)
from dsh_tools._spellings import Arguments, Spelling, respell
from dsh_tools._tool import Invocation, Part, Tool, ToolResult, tool

__all__ = [
    "EXECUTE",
    "POST_EXECUTE",
    "PRE_EXECUTE",
    "TOOL_RESULT",
    "Allow",
    "Arguments",
    "Ask",
    "Batch",
    "Decision",
    "Deny",
    "Guard",
    "InnerCall",
    "Invocation",
    "Outcome",
    "Part",
    "Spelling",
    "Tool",
    "ToolArgs",
    "ToolResult",
    "ToolTraits",
    "Tools",
    "parameters_of",
    "parse_arguments",
    "respell",
    "tool",
]
