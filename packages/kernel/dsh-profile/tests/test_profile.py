import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dsh_kernel import Config, FromEnv
from dsh_profile import Folders, ProfileError, load_profile, parse_assignment, values_of

PLUGINS = """
from pathlib import Path
from dsh_kernel import Config, Secret, plugin

class Wide(Config):
    network: bool = False
    host: str = ""
    port: int = 0
    names: tuple[str, ...] = ()
    env: dict[str, Secret] = {}
    file: Path | None = None

class Narrow(Config):
    host: str
    depth: int = 1

@plugin
async def wide(config: Wide):
    yield

@plugin
async def narrow(config: Narrow):
    yield
"""
BASE = '[box]\nuse = "./plugins.py:wide"\nhost = "base"\nport = 1\n'


@pytest.fixture
def load(tmp_path):
    folders = Folders(tmp_path / "user", tmp_path / "shipped")
    for folder in folders:
        folder.mkdir()
        (folder / "plugins.py").write_text(PLUGINS)
    (folders.shipped / "base.toml").write_text(BASE)

    def configs(text, *assignments, name="mine", **others):
        for stem, content in {name: text, **others}.items():
            data = content if isinstance(content, bytes) else content.encode()
            (folders.user / f"{stem}.toml").write_bytes(data)
        profile = load_profile(name, folders).overridden(dict(map(parse_assignment, assignments)))
        return {mount.slot: mount.config for mount in profile.mounts()}

    return configs


def test_a_child_merges_key_by_key_and_set_comes_last(load):
    box = load('extends = "base"\n[box]\nport = 2\nnames = ["a"]', "box.network=true")["box"]
    assert (box.host, box.port, box.names, box.network) == ("base", 2, ("a",), True)


def test_a_users_profile_can_extend_the_shipped_one_that_it_hides(load):
    assert load('extends = "base"\nbox.port = 2', name="base")["box"].host == "base"


def test_bundles_apply_in_order_and_a_shared_ancestor_once(load):
    a, b = 'extends = "base"\nbox.port = 2\nbox.host = "a"', 'extends = "base"\nbox.host = "b"'
    box = load('extends = ["./a.toml", "b"]', a=a, b=b)["box"]
    assert (box.host, box.port) == ("b", 2)


def test_changing_the_plugin_drops_only_inherited_keys_that_it_lacks(load):
    text = 'extends = "base"\n[box]\nuse = "./plugins.py:narrow"\n'
    assert load(text)["box"].host == "base"
    with pytest.raises(ProfileError, match="port: unknown key"):
        load(text + "port = 2")


def test_a_slot_can_be_switched_off_and_on(load):
    text = 'extends = "base"\nbox.enabled = false'
    assert (list(load(text)), list(load(text, "box.enabled=true"))) == ([], ["box"])


@pytest.mark.parametrize(
    ("second", "mine", "mounted"),
    [
        ("./plugins.py:narrow", "", ["a", "b"]),
        ("web-fetch-http", "", []),
        ("./plugins.py:narrow", "b.enabled = false", []),
        ("./plugins.py:narrow", 'c.use = "./plugins.py:wide"', ["c"]),
    ],
)
def test_optional_slots_stand_or_fall_together(load, monkeypatch, second, mine, mounted):
    monkeypatch.setattr("dsh_profile._discovery.installed", lambda group: {})
    slots = {"a": "./plugins.py:wide", "b": second}
    offer = "".join(
        f'[{name}]\nuse = "{use}"\nhost = "h"\nenabled = "if-installed"\n'
        for name, use in slots.items()
    )
    assert list(load(f'extends = "offer"\n{mine}', offer=offer)) == mounted


@pytest.mark.parametrize("text", ["8080", "true", "1.10", "2024-01-01", "a=b", "user@host", ""])
def test_set_keeps_text_for_a_text_setting(load, text):
    assert load('extends = "base"', f"box.host={text}")["box"].host == text


def test_a_secret_stays_a_reference_and_a_path_starts_at_its_file(load, tmp_path):
    text = 'extends = "base"\n[box]\nfile = "hooks.json"\nenv = { A = { env = "MY_AUTH" } }'
    box = load(text, "box.env.B=1x")["box"]
    assert (box.env, box.file) == (
        {"A": FromEnv(env="MY_AUTH"), "B": "1x"},
        tmp_path / "user/hooks.json",
    )
    assert load_profile("mine", Folders(tmp_path / "user", tmp_path / "shipped")).secret_names == {
        "MY_AUTH"
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[box]\nnetwrok = true", '[box] netwrok: unknown key. Did you mean "network"?'),
        (
            '[box]\nnetwork = "false"',
            "[box] network: Input should be a valid boolean, written without",
        ),
        ('[other]\nuse = "./plugins.py:narrow"\nhost = ""\nport = 1', "It belongs under [box]"),
        ('[other]\nuse = "./plugins.py:narrow"', "[other] host: this must be set"),
        ('[box]\nmodel = "a/b"', "top of the file"),
        ('modle = "a/b"', 'Did you mean "model"?'),
        ("model = 3", "must be text"),
        ('[box]\nenabled = "no"', "enabled: must be true or false"),
        ("[bax]\nenabled = false", 'no such slot to switch off. Did you mean "box"?'),
        ("[bax]\nport = 2", 'Did you mean "box"?'),
        ('[box]\nuse = "fs-floppy"', "dsh-fs-floppy"),
        ('[box]\nuse = "./plugins.py"', "Choose one of wide, narrow"),
        ('[box]\nuse = "./absent.py"', "no plugin file"),
        ("[box", "not valid TOML"),
        ("box.env = " + "[" * 5000, "deep"),
        ("#" * 2**20, "at most"),
    ],
    ids=range(16),
)
def test_a_mistake_names_its_file_and_a_remedy(load, text, expected):
    with pytest.raises(ProfileError) as caught:
        load('extends = "base"\n' + text)
    assert "mine.toml" in str(caught.value)
    assert expected in str(caught.value)


def test_a_slot_with_no_settings_still_meets_its_validators(load, tmp_path):
    (tmp_path / "user/picky.py").write_text(
        "from pydantic import model_validator\n"
        "from dsh_kernel import Config, plugin\n"
        "class Picky(Config):\n"
        "    @model_validator(mode='after')\n"
        "    def never(self): raise ValueError('set a host or a command')\n"
        "@plugin\n"
        "async def picky(config: Picky): yield\n"
    )
    with pytest.raises(ProfileError, match="set a host or a command"):
        load('[box]\nuse = "./picky.py"')


def test_a_circle_of_profiles_is_refused(load):
    with pytest.raises(ProfileError, match="circle"):
        load('extends = "other"', other='extends = "mine"')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_profile_reads_the_same_however_it_was_saved(load, encoding, newline):
    text = 'extends = "base"\n[box]\nhost = "café"\n'.replace("\n", newline)
    assert load(text.encode(encoding))["box"].host == "café"


KEYS = st.sampled_from(["box", "use", "enabled", "port", "env", "file", "model", "extends", '""'])
VALUES = st.sampled_from(
    [
        "1",
        "nan",
        "true",
        '""',
        '"base"',
        '"\\u0000.py"',
        '"a/\\u0000"',
        "[]",
        "[1]",
        "{}",
        "{ env = 1 }",
        "1979-05-27",
    ]
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    lines=st.lists(st.tuples(st.lists(KEYS, min_size=1, max_size=3), VALUES), max_size=3),
    flag=st.booleans(),
)
def test_any_profile_loads_or_is_refused_in_words(load, lines, flag):
    assignments = [f"{'.'.join(keys)}={value}" for keys, value in lines]
    try:
        loaded = (
            load('extends = "base"', *assignments)
            if flag
            else load("\n".join([*assignments, BASE]))
        )
    except ProfileError as error:
        loaded = str(error)
    assert isinstance(loaded, dict) or ".toml" in loaded or "--set" in loaded


def test_settings_are_given_in_an_order_that_no_hash_seed_changes():
    class Inner(Config):
        names: frozenset[str] = frozenset("hgfedcba")

    class Outer(Config):
        order: tuple[str, ...] = ("b", "a")
        inner: tuple[Inner, ...] = (Inner(),)

    assert values_of(Outer()) == {"order": ["b", "a"], "inner": [{"names": [*"abcdefgh"]}]}
