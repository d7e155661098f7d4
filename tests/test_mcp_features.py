"""Signing in, prompts and questions, through the real command and a server on the official SDK."""

import json
import runpy
import shlex
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dsh_testing.model_server import ModelServer, call

HELPERS = Path(__file__).parents[1] / "packages/mcp/dsh-mcp/tests"


@pytest.fixture(scope="session")
def sdk():
    return SimpleNamespace(**runpy.run_path(str(HELPERS / "sdk_server.py")))


@pytest.fixture(autouse=True)
def browser(monkeypatch, tmp_path):
    """The file in which a browser that was opened leaves its environment."""
    monkeypatch.setenv("BROWSER", shlex.join([sys.executable, str(HELPERS / "browser.py"), "%s"]))
    monkeypatch.setenv("BROWSER_RECORD", str(record := tmp_path / "browser.json"))
    return record


def run(dsh, *calls, task="Go", **options):
    with ModelServer([*calls, "Done."]) as server:
        done = dsh("run", task, server=server, **options)
    return server.requests[-1] if server.requests else None, done.stdout + done.stderr


def signed_in(dsh):
    return [
        row["name"] for row in json.loads(dsh("mcp", "list", "--json").stdout) if row["signed_in"]
    ]


@pytest.mark.parametrize("transport", ["http", pytest.param("sse", marks=pytest.mark.slow)])
def test_a_sign_in_is_used_renewed_and_revoked_and_never_shown(
    dsh, sdk, browser, tmp_path, transport
):
    (stub := tmp_path / "stub.json").write_text('{"tools": [{"name": "env", "inputSchema": {}}]}')
    with sdk.serving(transport, issuer := sdk.Issuer()) as url:
        dsh("mcp", "add", "--transport", transport, "notes", url)
        dsh("mcp", "add", "local", "--", sys.executable, HELPERS / "stub_server.py", stub)
        assert "needs you to sign in. Run `dsh mcp login notes`" in run(dsh)[1]
        assert (browser.exists(), issuer.visits) == (False, 0)

        login = dsh("mcp", "login", "notes", env={"DEEPSEEK_API_KEY": "sk-the-models-key"})
        assert "Signed in to notes" in login.stderr
        assert "sk-the-models-key" not in browser.read_text()
        assert signed_in(dsh) == ["notes"]

        def expire(_):
            issuer.access.clear()
            return call("mcp__notes__blab")

        calls = [call("mcp__notes__blab", fails=True), expire, call("mcp__local__env")]
        calls.append(call("bash", command=f"env; cat {dsh.home}/credentials.json"))
        seen, said = run(dsh, *calls, task="/mcp__notes__review a.py the style")
        assert "Review <a.py> for <the style>." in seen.text
        assert all("Your token is [hidden]" in result for result in seen.results[:2])
        assert all("PATH" in result for result in seen.results[2:])
        assert (len(issuer.issued), issuer.visits) == (4, 1)

        [entry] = json.loads((dsh.home / "credentials.json").read_text())["keys"].values()
        logout = dsh("mcp", "logout", "notes")
        assert "The tokens are revoked" in logout.stderr
        assert (issuer.access, issuer.refresh, signed_in(dsh)) == ({}, {}, [])
    files = [path.read_text("latin-1") for path in dsh.home.rglob("*") if path.is_file()]
    shown = "".join([said, seen.raw.decode(), login.stdout, login.stderr, logout.stderr, *files])
    assert [secret for secret in (*issuer.issued, entry["key"]) if secret in shown] == []


@pytest.mark.slow
def test_a_refused_or_ended_sign_in_says_what_to_do(dsh, sdk, browser):
    with sdk.serving(issuer=(issuer := sdk.Issuer())) as url:
        dsh("mcp", "add", "notes", "--url", url)
        issuer.agrees = False
        assert "allow access in the browser" in dsh("mcp", "login", "notes", expect=1).stderr
        assert signed_in(dsh) == []
        issuer.agrees = True
        dsh("mcp", "login", "notes")
        issuer.access.clear()
        issuer.refresh.clear()
        browser.unlink()
        assert "no longer valid. Run `dsh mcp login notes`" in run(dsh)[1]
        assert (browser.exists(), signed_in(dsh)) == (False, [])


@pytest.mark.slow
def test_runs_side_by_side_share_a_refresh_token_that_works_once(dsh, sdk):
    with sdk.serving(issuer=(issuer := sdk.Issuer())) as url:
        dsh("mcp", "add", "notes", url)
        dsh("mcp", "login", url)
        issuer.access.clear()
        with ModelServer(lambda seen: seen.last_result or call("mcp__notes__count")) as server:
            runs = [dsh.start("run", "Go", server=server) for _ in range(4)]
            assert all("Counted." in each.communicate(timeout=150)[0] for each in runs)
        assert (len(issuer.issued), signed_in(dsh)) == (4, ["notes"])


@pytest.mark.only_on("linux", "darwin")
def test_the_chat_notices_a_sign_in_and_has_prompts_and_questions(dsh, sdk, chat):
    script = [call("mcp__notes__book"), "Booked.", "Sent as it is."]
    with (
        sdk.serving(issuer=sdk.Issuer()) as url,
        sdk.serving("sse") as old,
        ModelServer(script) as server,
    ):
        (dsh.home / "profiles").mkdir()
        (dsh.home / "profiles/default.toml").write_text(
            f"""
            extends = "default"
            notes = {{ use = "mcp", url = "{url}" }}
            old = {{ use = "mcp", url = "{old}", transport = "sse" }}
            """
        )
        terminal = chat(server=server)
        terminal.expect("dsh mcp login")
        dsh("mcp", "login", "notes")
        terminal.send("/mcp")
        terminal.expect("count, book", "/mcp__notes__review")
        assert "No MCP server" not in terminal.text
        terminal.send("/mcp__notes__review")
        terminal.expect("It needs file.")
        terminal.send("/mcp__notes__review 'my file.py' focus=speed")
        terminal.expect('"notes" asks: Which seats?', "Your answer")
        terminal.send("7")
        terminal.expect("aisle")
        terminal.send("aisle")
        terminal.expect("Booked.")
        terminal.idle()
        terminal.send("/mcp")  # A step has waited for every server by now.
        terminal.expect("/mcp__old__review")
        terminal.send(" /mcp__notes__nothing")
        terminal.expect("Sent as it is.")
    assert "Review <my file.py> for <speed>." in server.requests[0].text
    assert server.requests[1].last_result == "booked seats=7 side='aisle'"


@pytest.mark.slow
def test_a_trusted_projects_servers_of_each_type(dsh, sdk):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (issuer := sdk.Issuer()).know("ours", f"http://localhost:{port}/callback")
    with sdk.serving(issuer=issuer) as url, sdk.serving("sse") as old:
        oauth = {"clientId": "ours", "callbackPort": port}
        servers = {
            "new": {"type": "http", "url": url, "oauth": oauth},
            "old": {"type": "sse", "url": old},
        }
        (dsh.workspace / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
        assert "`dsh trust`" in dsh("mcp", "login", "new", expect=2).stderr
        dsh("trust", "--yes")
        dsh("mcp", "login", "new")
        seen, said = run(dsh, call("mcp__new__where"), call("mcp__old__book"))
    assert seen.results == [dsh.workspace.as_uri(), "decline"]
    assert "nobody could be asked" in said
    assert list(issuer.clients) == ["ours"]
