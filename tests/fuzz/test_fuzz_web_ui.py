"""What a page sends to `dsh web`. Each request gets one reply, and the server lives on."""

import json
import signal
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from dsh_testing.model_server import ModelServer

REQUESTS = [
    ("open", {"session": None}),
    ("send", {"text": "Hi", "files": [{"name": "a.txt", "data": "YQ=="}]}),
    ("reply", {"prompt": "1", "choice": "a", "text": "b"}),
    ("image", {"attachment": "sha256:" + "0" * 64}),
    ("transcript", {"session": "a"}),
    ("draft", {"session": "a", "field": "message", "text": "b"}),
    ("attach", {"session": "a", "file": {"name": "a.txt", "data": "YQ=="}}),
    ("requeue", {"message": "a", "text": "b"}),
    ("changed_lines", {"file": 0, "start": 1}),
    ("search", {"query": "a"}),
]


@pytest.fixture
def socket(dsh):
    with ModelServer(lambda _: "Done") as server:
        process = dsh.start("web", server=server, env={"SSH_TTY": "/dev/null"})
        link = urlsplit(process.stdout.readline().strip())

        def opened():
            options = {"origin": f"http://{link.netloc}", "proxy": None, "max_size": None}
            return connect(f"ws://{link.netloc}/socket", open_timeout=60, **options)

        opened.token = link.fragment
        yield opened
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in stderr) == (130, False), stderr


def ask(page, method, params):
    page.send(f'{{"id": 1, "method": "{method}", "params": {params}}}')
    while not (replies := [each for each in json.loads(page.recv(60)) if each["type"] == "reply"]):
        pass
    [reply] = replies
    return reply


def test_a_pages_requests(socket, fuzz):
    with socket() as page:
        page.send(socket.token)
        assert "error" not in ask(page, "open", "{}")
        for attempt in fuzz(40):
            with attempt:
                method, params = attempt.random.choice(REQUESTS)
                reply = ask(page, method, attempt.document(params).decode(errors="replace"))
                assert ("error" in reply) != ("result" in reply)
        assert "error" not in ask(page, "send", '{"text": "Still there?"}')


@pytest.mark.slow
def test_a_message_that_is_too_large(socket):
    with socket() as page:
        page.send(socket.token)
        with pytest.raises(ConnectionClosed):
            ask(page, "send", json.dumps({"text": "x" * (48 << 20)}))
    with socket() as page:
        page.send(socket.token)
        assert "result" in ask(page, "hello", "{}")
