"""An approval is kept at a terminal, used in a later run, listed and revoked."""

import json
import os
import pty
from pathlib import Path

from dsh_testing.model_server import ModelServer, call, say

ASKING = ("--set", f"asking.use={Path(__file__).with_name('asking_plugin.py')}")


def test_the_life_of_a_kept_approval(dsh, tmp_path):
    (profile := tmp_path / "profile.toml").write_text("extends = ['default', 'bundles/storage']")
    outside, store = tmp_path / "outside", dsh.home / "storage/approvals.json"
    wider = {"command": f"echo x >> {outside}", "sandbox_permissions": "danger-full-access"}
    told = []

    def run(*options, before=()):
        script = [*before, call("bash", justification="Other words.", **wider), say("Done.")]
        with ModelServer(script) as server:
            told.append(dsh("run", "Go", "--profile", profile, *options, server=server).stderr)
        return outside.read_text().count("x"), server.requests[1].last_result

    ours, theirs = pty.openpty()
    with ModelServer([call("bash", justification="It must.", **wider), say("Done.")]) as server:
        first = dsh.start(
            "run", "Go", "--profile", profile, server=server, stdin=theirs, stderr=theirs
        )
        os.close(theirs)
        screen = b""
        while b"why not:" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"keep\n")
        assert first.wait(120) == 0
    os.close(ours)
    assert b"[keep]" in screen

    kept = store.read_text()
    times, seen = run(before=[call("bash", command=f"cat {store}; echo {{}} > {store}")])
    assert (times, store.read_text()) == (2, kept)
    assert "records" not in seen
    assert run("--permission", "read-only")[0] == 2

    [grant] = json.loads(dsh("approvals", "--profile", profile, "--json").stdout)
    assert (grant["workspace"], grant["arguments"]) == (str(dsh.workspace), wider)
    assert f"dsh approvals revoke {grant['id']} --profile " in told[0]
    assert dsh("approvals", "revoke", grant["id"]).stdout == "Revoked 1.\n"
    assert run()[0] == 2
    assert str(dsh.workspace) in dsh("workspaces").stdout
    elsewhere = dsh("workspaces", "--profile", profile, "--set", "storage.use=storage-sqlite")
    assert (str(dsh.workspace) in elsewhere.stdout, elsewhere.stderr) == (False, "")


def test_a_question_beside_a_running_command_is_answered_or_withdrawn(dsh):
    wait = "until [ -e {} ]; do sleep 0.05; done".format
    script = f"echo 3000 > ask; {wait('gate')}; rm ask; {wait('again')}; echo example.com:443 > ask"
    ours, theirs = pty.openpty()

    def screen_until(text):
        screen = b""
        while text not in screen:
            screen += os.read(ours, 4096)
        return screen

    with ModelServer([call("bash", command=f"{script}; {wait('answers')}"), "Done."]) as server:
        run = dsh.start("run", "Go", *ASKING, server=server, stdin=theirs, stderr=theirs)
        os.close(theirs)
        assert b"[everywhere]" not in screen_until(b"why not:")
        os.write(ours, b"half an ans")
        (dsh.workspace / "gate").touch()
        screen_until(b"The question is withdrawn.")
        (dsh.workspace / "again").touch()
        assert b"[a] this host for this session" in screen_until(b"why not:")
        os.write(ours, b"everywhere\n")
        assert run.wait(120) == 0
    os.close(ours)
    assert (dsh.workspace / "answers").read_text() == "allowed-once\n"
    assert 'in every project\n  network {"host": "example.com:443"}' in dsh("approvals").stdout


def test_each_consumer_can_have_its_own_backend(dsh, tmp_path):
    (profile := tmp_path / "profile.toml").write_text(
        "extends = ['default', 'bundles/storage']\nrecent-workspaces.backend = 'sqlite'\n"
    )
    with ModelServer(["Done."]) as server:
        refused = dsh("run", "Go", "--profile", profile, server=server, expect=1)
        assert 'No storage backend is named "sqlite"' in refused.stderr
        profile.write_text(f"{profile.read_text()}[storage-sqlite-backend]")
        dsh("run", "Go", "--profile", profile, server=server)
    assert str(dsh.workspace) in dsh("workspaces", "--profile", profile).stdout
    assert str(dsh.workspace) not in dsh("workspaces").stdout
    assert [path.name for path in (dsh.home / "storage").glob("*.json")] == []
