"""`dsh web`, in a real browser."""

import os
import shutil
import signal
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from dsh_testing.model_server import ModelServer

PATIENCE_MS = 1000 * int(os.environ.get("DSH_TEST_PATIENCE", "40"))
NO_DESKTOP = {"SSH_TTY": "/dev/null"}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@pytest.fixture(scope="module")
def playwright():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def chromium(playwright):
    program = shutil.which("chromium")
    assert program, "These tests need Chromium on PATH. tools/test installs it."
    with closing(playwright.chromium.launch(executable_path=program, args=QUIET)) as browser:
        yield browser


class Tab:
    """Playwright's page, and what a person does with it."""

    def __init__(self, page):
        self.page = page
        self.box = page.get_by_label("Message", exact=True)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def send(self, text):
        # Playwright would fill the box behind a dialog, and the keys would go to the dialog.
        expect(self.page.locator("dialog[open]")).to_have_count(0)
        self.box.fill(text)
        self.page.keyboard.press("Enter")

    def press(self, name, where="body"):
        button = self.page.locator(where).get_by_role("button", name=name)
        exact = self.page.locator(where).get_by_role("button", name=name, exact=True)
        button.first.wait_for()
        (exact if exact.count() == 1 else button).click()

    def shows(self, text, where="#transcript"):
        expect(self.page.locator(where)).to_contain_text(text)

    def finishes(self, text):
        self.shows(text)
        expect(self.page.locator("#stop")).to_be_hidden()

    def new_session(self, button="New session"):
        before = self.page.url
        self.press(button, "#sidebar")
        self.page.wait_for_url(lambda url: url != before)


class Web:
    """A scripted model, `dsh web`, and its tabs."""

    def __init__(self, dsh, context, stack):
        self.dsh, self.context, self.stack = dsh, context, stack

    def start(self, script, *arguments, env=NO_DESKTOP, **options):
        self.model = self.stack.enter_context(ModelServer(script))
        self.process = self.dsh.start("web", *arguments, server=self.model, env=env, **options)
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.address = urlsplit(self.link)
        return self

    def blank_tab(self):
        return Tab(self.context.new_page())

    def tab(self, beside=None):
        """The session of the link, or else that of another tab."""
        page = self.blank_tab()
        page.goto(f"{beside}#{self.address.fragment}" if beside else self.link)
        expect(page.locator("#permission")).not_to_be_empty()
        return page

    def socket(self, **options):
        options.setdefault("origin", f"http://{self.address.netloc}")
        return connect(f"ws://{self.address.netloc}/socket", proxy=None, open_timeout=40, **options)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        _, stderr = self.process.communicate(timeout=40)
        assert self.process.returncode == 130, stderr
        assert "Traceback" not in stderr, stderr


def _web(dsh, browser):
    errors = []
    with closing(browser.new_context()) as context, ExitStack() as stack:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: errors.append(error.error))
        yield Web(dsh, context, stack)
    assert not errors


@pytest.fixture
def web(dsh, chromium):
    yield from _web(dsh, chromium)


@pytest.fixture
def web_in_firefox(dsh, playwright, conda_prefix):
    """From 1.65, Playwright sends a command that Firefox 157 lacks, so it is pinned below that."""
    program = conda_prefix("firefox") / "bin/firefox"
    with closing(playwright.firefox.launch(channel="moz-firefox", executable_path=program)) as fox:
        yield from _web(dsh, fox)
