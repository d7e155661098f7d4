from pydantic import Field

from dsh_kernel import FromEnv, Secret
from dsh_remote import RemoteConfig


class E2bConfig(RemoteConfig):
    cwd: str = "~/workspace"
    """The workspace in the sandbox. It is made if it is missing."""
    create_cwd: bool = True
    """Whether it is made if it is missing."""
    api_key: Secret = Field(default_factory=lambda: FromEnv(env="E2B_API_KEY"))
    """It never enters the sandbox."""
    template: str | None = None
    """By default, E2B's own. It needs Python 3.8 or later."""
    network: bool = True
    """Whether the sandbox reaches the internet."""
    lifetime: int = Field(default=300, ge=3)
    """Seconds for which the sandbox outlives a dsh that died. While dsh runs, it is renewed."""
