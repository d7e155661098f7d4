import pytest

from dsh_sandbox import Confined, SandboxOutdatedError, anew_if_outdated
from dsh_subprocess import Spawn


@pytest.mark.parametrize(
    ("signatures", "said", "is_outdated"),
    [
        (("jail: gone",), "jail: gone: /run/a", True),
        (("jail: gone",), "jail: refused, not jail: gone", False),
        ((), "bwrap: Can't create file /run/a", False),
    ],
)
def test_only_the_backends_own_words_earn_a_second_try(signatures, said, is_outdated):
    confined = Confined(Spawn(("jail",), "/", 1), "jail", (), (), signatures)
    assert isinstance(confined.failure("it", said), SandboxOutdatedError) == is_outdated


async def test_an_outdated_start_gets_four_tries():
    tries = []

    async def attempt():
        tries.append(1)
        raise SandboxOutdatedError("gone")

    with pytest.raises(SandboxOutdatedError):
        await anew_if_outdated(attempt)
    assert len(tries) == 4
