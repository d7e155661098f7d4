"""What the copy of a hidden settings file keeps."""

import pytest

from dsh_host.sandbox._mirrors import SETTINGS

S = "s3cretvalue"
URL = "https://example.com/simple/"
WITH = f"https://me:{S}@example.com/simple/"
NOWHERE = "https://withheld.invalid/this-address-may-hold-a-token-so-it-needs-allow_read/"
WITHHELD = f"registry={NOWHERE}\n"
UNCHANGED = (
    "@my:registry=https://example.com/org/CustomerPortalWeb/_packaging/main/npm/registry/",
    "registry=${MY_REGISTRY}",
    "min-release-age=7",
    "before=2026-01-01",
)


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        (
            ".npmrc",
            f"registry={WITH}\r\n@my:registry = {URL}?t={S}\n; {S}\nignore-scripts=true # {S}\n"
            f"//example.com/:_authToken={S}\n_auth={S}\nproxy={WITH}\nother={S}\nemail=a@b\n",
            f"registry={URL}\n@my:registry = {URL}\nignore-scripts=true\n",
        ),
        (".npmrc", f"registry=https://me:{S}/x@example.com/simple/", f"registry={URL}\n"),
        (".npmrc", f"registry=https://me:{S}#x@example.com/simple/", f"registry={URL}\n"),
        (".npmrc", f"registry=https://me:{S},x@example.com/", WITHHELD),
        (".npmrc", f"registry=https://me:{S} #x@example.com/", WITHHELD),
        (".npmrc", f"registry=https://example.com/{S}/\n_authToken={S}", WITHHELD),
        (".npmrc", "registry=https://example.com/Zx81kQ0pLm27aBc4/npm/", WITHHELD),
        (".npmrc", "registry=https://example.com/aB3-x_9Kq-Lm27aB-c4Zt/npm/", WITHHELD),
        (".npmrc", "registry=https://example.com/AbCdEfGhIjKlMnOp/npm/", WITHHELD),
        (
            ".npmrc",
            "registry=http://127.0.0.1:4873/artifactory/api/npm/npm-remote-cache-2024/",
            "registry=http://127.0.0.1:4873/artifactory/api/npm/npm-remote-cache-2024/\n",
        ),
        (
            ".pip/pip.conf",
            f"[global]\nindex-url = {WITH}\nextra-index-url =\n  {WITH}\n  {URL}\n[x]\nkey = {S}",
            f"[global]\nindex-url = {URL}\nextra-index-url = {URL} {URL}\n",
        ),
        (
            ".config/uv/uv.toml",
            f'extra-index-url = [\n "{WITH}",\n]\n[[index]]\nurl = "{WITH}"\ndefault = true\n',
            f'extra-index-url = [ "{URL}", ]\n[[index]]\nurl = "{URL}"\ndefault = true\n',
        ),
        (
            ".cargo/config.toml",
            f'[registries.my]\nindex = "sparse+{URL}"\ntoken = "{S}"\n[env]\nNAME = "{S}x"\n',
            f'[registries.my]\nindex = "sparse+{URL}"\n',
        ),
        (
            ".yarnrc.yml",
            f'npmAuthToken: {S}\nnpmScopes:\n  a:\n    npmAuthToken: {S}\n  b:\n    npmRegistryServer: "{WITH}"\n',  # noqa: E501
            f'npmScopes:\n  b:\n    npmRegistryServer: "{URL}"\n',
        ),
        (".yarnrc", f'registry "{WITH}"\n"//example.com/:_auth" {S}', f'registry "{URL}"\n'),
        (
            ".bunfig.toml",
            f'[install]\nregistry = {{ url = "{URL}", token = "x" }}',
            f'[install]\nregistry = "{NOWHERE}"\n',
        ),
        (".npmrc", "registry=https://example.com/xkqjzpwmvbnRtyuA/me/", WITHHELD),
        (".npmrc", "registry=https://example.com/1a2B3c-abcdEfghijk/me/", WITHHELD),
        *((".npmrc", f"{line}\n", f"{line}\n") for line in UNCHANGED),
        (
            ".m2/settings.xml",
            f"<settings><servers><server><password>{S}</password></server></servers><mirrors>"
            f"<mirror><id>m</id><mirrorOf>*</mirrorOf><url>{WITH}</url></mirror></mirrors>",
            "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf>"
            f"<url>{URL}</url></mirror></mirrors></settings>\n",
        ),
    ],
)
def test_only_harmless_settings_are_copied(name, text, kept):
    assert SETTINGS[name](text) == kept
