from pydantic import Field

from dsh_kernel import FromEnv, Secret
from dsh_remote import RemoteConfig


class E2bConfig(RemoteConfig):
    cwd: str = "~/workspace"
    """It is made if it is missing."""
    api_key: Secret = Field(default_factory=lambda: FromEnv(env="E2B_API_KEY"))
    template: str | None = None
    network: bool = True
    lifetime: int = Field(default=300, ge=3)
    """Seconds for which the sandbox outlives a dsh that died. While dsh runs, it is renewed."""
