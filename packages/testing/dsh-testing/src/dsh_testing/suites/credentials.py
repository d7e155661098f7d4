"""What every store of keys promises. Give the suite a `credentials` fixture: an empty store."""

import sys
from pathlib import Path

import pytest

from dsh_credentials import Credentials
from dsh_kernel import DshError

_ADDRESS = "https://gateway.example.com/team/v1"


def _printing(path: Path) -> str:
    return f'"{sys.executable}" -c "import sys; print(open(sys.argv[1]).read())" "{path}"'


@pytest.mark.anyio
class CredentialsSuite:
    @pytest.fixture
    def credentials(self) -> Credentials:
        raise NotImplementedError("Give the suite a `credentials` fixture")

    async def test_a_key_is_stored_replaced_and_removed(self, credentials: Credentials) -> None:
        await credentials.store("other", _ADDRESS, "sk-other")
        for key in ("sk-first", "sk-second"):
            await credentials.store("vendor", _ADDRESS, f" {key}\r\n")
            assert await credentials.key("vendor", _ADDRESS) == key
        assert [await credentials.remove("vendor") for _ in range(2)] == [True, False]
        assert await credentials.key("vendor", _ADDRESS) is None
        assert await credentials.key("other", _ADDRESS) == "sk-other"

    async def test_a_listing_holds_no_key(self, credentials: Credentials) -> None:
        await credentials.store("vendor", _ADDRESS, "sk-secret")
        assert credentials.list()["vendor"].address == _ADDRESS
        assert "sk-secret" not in repr(credentials.list())

    @pytest.mark.parametrize(
        "address",
        [
            "http://gateway.example.com/team/v1",
            "https://gateway.example.com:8443/team/v1",
            "https://gateway.example.com.example.org/team/v1",
            "https://gateway.example.com/another-team/v1",
            "https://gateway.example.com/team/v1/../../another-team",
        ],
    )
    async def test_a_key_is_only_for_its_address(
        self, credentials: Credentials, address: str
    ) -> None:
        await credentials.store("vendor", _ADDRESS, "sk-secret")
        assert await credentials.key("vendor", address) is None

    @pytest.mark.parametrize(
        "key", ["", " \n", "sk-a\nsk-b", "export K=sk-a", "sk-é", "k" * 20_000]
    )
    async def test_what_is_no_key_changes_nothing(self, credentials: Credentials, key: str) -> None:
        await credentials.store("vendor", _ADDRESS, "kept")
        with pytest.raises(DshError) as caught:
            await credentials.store("vendor", _ADDRESS, key)
        assert (caught.value.code, "sk-" in str(caught.value)) == ("INVALID_CREDENTIAL", False)
        assert await credentials.key("vendor", _ADDRESS) == "kept"

    async def test_a_swap_needs_the_key_that_is_stored(self, credentials: Credentials) -> None:
        for expected, key, is_swapped, stored in [
            ("sk-first", "sk-second", False, None),
            (None, "sk-first", True, "sk-first"),
            (None, "sk-second", False, "sk-first"),
            ("sk-first", "sk-second", True, "sk-second"),
            ("sk-first", None, False, "sk-second"),
            ("sk-second", None, True, None),
        ]:
            assert await credentials.swap("vendor", _ADDRESS, expected, key) is is_swapped
            assert await credentials.key("vendor", _ADDRESS) == stored

    async def test_a_swap_for_what_is_no_key_changes_nothing(
        self, credentials: Credentials
    ) -> None:
        await credentials.store("vendor", _ADDRESS, "kept")
        with pytest.raises(DshError) as caught:
            await credentials.swap("vendor", _ADDRESS, "kept", "sk-a\nsk-b")
        assert caught.value.code == "INVALID_CREDENTIAL"
        assert await credentials.key("vendor", _ADDRESS) == "kept"

    async def test_a_command_prints_the_key(self, credentials: Credentials, tmp_path: Path) -> None:
        (vault := tmp_path / "vault").write_text("sk-first\nlogin: me")
        await credentials.store_command("vendor", _ADDRESS, _printing(vault))
        assert await credentials.key("vendor", _ADDRESS) == "sk-first"
        vault.write_text("sk-second")
        assert await credentials.key("vendor", _ADDRESS, fresh=True) == "sk-second"

    async def test_a_failing_command_changes_nothing(
        self, credentials: Credentials, tmp_path: Path
    ) -> None:
        await credentials.store("vendor", _ADDRESS, "kept")
        with pytest.raises(DshError) as caught:
            await credentials.store_command("vendor", _ADDRESS, _printing(tmp_path / "missing"))
        assert caught.value.code == "CREDENTIAL_COMMAND_FAILED"
        assert await credentials.key("vendor", _ADDRESS) == "kept"
