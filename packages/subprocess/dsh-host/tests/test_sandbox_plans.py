"""What the backends compute before anything runs."""

import os
import struct
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_disk.access import read_refusal, refuses_some_of, write_refusal
from dsh_host.sandbox import SandboxHost, _seatbelt, _seccomp, _windows
from dsh_host.sandbox._backend import UnusableError
from dsh_host.sandbox._path_policy import HIDDEN, WRITE, PathPolicy, access_at

pytestmark = pytest.mark.only_on("linux", "darwin")

PATH_POLICY = PathPolicy(
    "workspace-write",
    "/ws",
    "/t",
    protected=("/ws/.git/hooks",),
    deny_read=("/home/.dsh",),
    allow_read=("/home/.dsh/skills",),
)
paths = st.lists(st.sampled_from(["a", "ab"]), min_size=1, max_size=4).map(
    lambda parts: "/" + "/".join(parts)
)


@given(st.lists(paths, min_size=6, max_size=6, unique=True), paths)
def test_commands_and_file_tools_read_a_policy_alike(named, path):
    workspace, root, protected, allowed, *denied = named
    path_policy = PathPolicy(
        "workspace-write", workspace, "/t", (root,), (protected,), denied, (allowed,)
    )
    access = access_at(path, path_policy.layers())
    assert (access == WRITE) == (write_refusal(path_policy._asdict(), path) is None)
    assert (access == HIDDEN) == (read_refusal(path_policy._asdict(), path) is not None)


@given(st.lists(paths, min_size=5, max_size=5, unique=True), paths | st.just("/proc/1"))
def test_a_listing_checks_every_entry_that_is_refused(named, path):
    workspace, allowed, *denied = named
    policy = PathPolicy("read-only", workspace, "/t", (), (), denied, (allowed,))._asdict()
    for each in (path, *denied):
        assert refuses_some_of(policy, each.rpartition("/")[0] or "/") or not read_refusal(
            policy, each
        )


def test_seatbelt_puts_inner_rules_last():
    profile = _seatbelt.profile(PATH_POLICY)
    rules = [
        "(deny file-write*)",
        '(allow file-read-data file-write* (subpath "/ws"))',
        '(deny file-read-data file-write* (subpath "/home/.dsh"))',
        '(deny file-write* (subpath "/ws/.git/hooks"))',
        '(allow file-read-data (subpath "/home/.dsh/skills"))',
        '(deny file-write-unlink (literal "/ws/.git"))',
    ]
    assert sorted(rules, key=profile.index) == rules


def test_seatbelt_follows_mode_and_network():
    assert '"/ws"' not in _seatbelt.profile(PATH_POLICY._replace(mode="read-only"))
    assert "remote ip" not in _seatbelt.profile(PATH_POLICY)
    assert "remote ip" in _seatbelt.profile(PATH_POLICY._replace(network=True))


def test_a_path_cannot_add_a_seatbelt_rule():
    profile = _seatbelt.profile(PATH_POLICY._replace(workspace_root='/a\\"))(allow default)'))
    assert r'(subpath "/a\\\"))(allow default)")' in profile


def test_seatbelt_hides_other_environments_and_opens_only_mktemps_names():
    profile = _seatbelt.profile(PATH_POLICY, "/private/var/folders/ab/c_d/T")
    assert '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))' in profile
    assert '(allow file-write* (regex #"^/private/var/folders/ab/c_d/T/tmp[.]"))' in profile
    assert "evil" not in _seatbelt.profile(PATH_POLICY, '/T"))(evil')


def test_windows_sends_git_bash_users_to_powershell():
    with pytest.raises(UnusableError, match="--profile pwsh"):
        _windows.launch_plan(["C:\\Git\\bin\\Bash.exe", "-c", ""], {}, PATH_POLICY)


def test_windows_grants_each_root_to_its_own_identity():
    plan = _windows.launch_plan(["a b", 'c"d'], {"V": "1"}, PATH_POLICY)
    workspace, temp = _windows.sid_of("/ws"), _windows.sid_of("/t")
    assert plan["command_line"] == r'"a b" c\"d'
    assert plan["env"] == {"TEMP": "/t", "TMP": "/t", "TMPDIR": "/t", "V": "1"}
    assert plan["sids"] == [temp, workspace]
    assert [entry[:3] for entry in plan["entries"]] == [
        ("/t", temp, _windows.GRANT),
        ("/ws", workspace, _windows.GRANT),
        ("/ws/.git/hooks", workspace, _windows.DENY),
    ]
    delete_child, write_dac, write_owner = 0x40, 0x40000, 0x80000
    assert not plan["entries"][1][3] & (delete_child | write_dac | write_owner)
    assert _windows.launch_plan(["a"], {}, PATH_POLICY._replace(mode="read-only"))["sids"] == [temp]


def test_windows_identities_ignore_case():
    assert _windows.sid_of("C:\\Work") == _windows.sid_of("c:/work") != _windows.sid_of("C:\\Work2")


def test_windows_refuses_a_workspace_that_holds_the_temp_directory():
    with pytest.raises(UnusableError, match="temp directory"):
        _windows.launch_plan(["a"], {}, PathPolicy("workspace-write", "C:\\Me", "c:\\me\\Temp\\s"))


def refusal(program, architecture, number, first=0, second=0):
    """The errno that a filter gives a call, by running its instructions."""
    data = struct.pack("IIQQQ", number, architecture, 0, first, second)
    instructions, at, value = list(struct.iter_unpack("HBBI", program)), 0, 0
    while True:
        code, yes, no, k = instructions[at]
        at += 1
        if code == 0x06:
            return k & 0xFFFF
        if code == 0x20:
            (value,) = struct.unpack_from("I", data, k)
        else:
            at += yes if {0x15: value == k, 0x35: value >= k, 0x45: value & k}[code] else no


@pytest.mark.parametrize(
    ("machine", "arch", "socket", "ioctl", "unshare"),
    [("x86_64", 0xC000003E, 41, 16, 272), ("aarch64", 0xC00000B7, 198, 29, 97)],
)
def test_the_seccomp_filter(machine, arch, socket, ioctl, unshare):
    offline, online = (_seccomp.program(machine, internet=each) for each in (False, True))
    unix, inet, inet6, vsock = families = (1, 2, 10, 40)
    assert [f for f in families if not refusal(offline, arch, socket, f)] == [unix]
    assert [f for f in families if refusal(online, arch, socket, f)] == [vsock]
    assert refusal(offline, arch, socket, inet | 1 << 32)
    assert refusal(offline, arch, socket | 0x40000000, inet6)
    assert refusal(online, 0x40000003, 102)
    assert refusal(online, arch, ioctl, 0, 0x5412)
    assert not refusal(online, arch, ioctl, 0, 0x5413)
    assert refusal(online, arch, unshare, 0x10020000)
    assert not refusal(online, arch, unshare, 0x400)


def git(cwd, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "init", "--template=", "main")
    git(tmp_path / "main", "commit", "--allow-empty", "-m", "x")
    git(tmp_path / "main", "worktree", "add", "../linked")
    (tmp_path / "ws").mkdir()
    return tmp_path.resolve()


def survey(workspace):
    return SandboxHost().survey(str(workspace), [])


@pytest.mark.parametrize("saved_as", ["{}\n", "{}\r\n", "\ufeff{}"])
def test_a_linked_worktree_gets_its_repository(root, saved_as):
    pointer = root / "linked/.git"
    pointer.write_bytes(saved_as.format(pointer.read_text().strip()).encode())
    found = survey(root / "linked")
    assert found["git_roots"] == [str(root / "main/.git")]
    guarded = ["linked/.git", "main/.git/hooks", "main/.git/worktrees/linked/commondir"]
    assert {str(root / each) for each in guarded} <= set(found["git_files"])
    assert (root / "main/.git/hooks").is_dir()


@pytest.mark.parametrize(
    "pointer",
    [
        "gitdir: ../main/.git",
        "gitdir: ../main/.git/worktrees/linked",
        "gitdir: /",
        "",
        "gitdir: \0",
    ],
)
def test_a_forged_pointer_grants_nothing(root, pointer):
    (root / "ws/.git").write_text(pointer)
    assert survey(root / "ws")["git_roots"] == []


def test_a_forged_common_directory_is_not_believed(root):
    (root / "main/.git/worktrees/linked/commondir").write_text(str(root))
    assert survey(root / "linked")["git_roots"] == [str(root / "main/.git")]


def test_a_link_or_a_pipe_in_place_of_git_grants_nothing(root):
    (root / "ws/.git").symlink_to(root / "linked/.git")
    assert survey(root / "ws")["git_roots"] == []
    (root / "ws/.git").unlink()
    os.mkfifo(root / "ws/.git")
    assert survey(root / "ws")["git_roots"] == []


def test_submodules(root):
    git(root, "init", "super")
    git(root / "super", "-c", "protocol.file.allow=always", "submodule", "add", "../main", "a/b")
    module = root / "super/.git/modules/a/b"
    assert str(module / "config") in survey(root / "super")["git_files"]
    assert survey(root / "super/a/b")["git_roots"] == [str(module)]
