from pydantic import Field

from dsh_kernel import Config


class CodeConfig(Config):
    timeout: float = Field(default=120, gt=0)
    """Seconds for a program. The clock stands still while it waits for a tool or a person."""
    max_calls: int = Field(default=1000, ge=1)
    """Tool calls by one program."""
    max_parallel: int = Field(default=8, ge=1)
    """Calls that run at once. More than `subagents.max_active_subagents` would get some refused."""
    max_argument_chars: int = Field(default=32_000_000, ge=1000)
    """For the arguments of all its calls together, which the log keeps whole."""
    max_output_chars: int = Field(default=4_000_000, ge=1000)
    """A program that prints more is stopped. Long output is cut for the model as a command's is."""
