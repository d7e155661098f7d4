"""What a server asks of dsh: a person's answers, and the roots."""

import sys
from pathlib import Path

import anyio
import pytest

from dsh_kernel import Mount, provider
from dsh_mcp import McpConfig, mcp
from dsh_mcp._form import fields_of
from dsh_question import Respondent


def slot(url, **config):
    transport = "sse" if url.endswith("/sse") else "http"
    return Mount("notes", mcp, McpConfig(url=url, transport=transport, **config))


class Person(Respondent):
    def __init__(self, *answers, pause=0):
        self.answers, self.asked, self.pause = list(answers), [], pause

    async def answer(self, question):
        self.asked.append(question)
        await anyio.sleep(self.pause)
        return self.answers.pop(0)

    @property
    def mount(self):
        @provider(Respondent)
        async def person():
            yield self

        return Mount("person", person)


@pytest.mark.parametrize("transport", ["http", "stateless", "sse"])
async def test_a_person_fills_a_form_or_declines_it(bench, sdk, notices, transport, tmp_path):
    person = Person("many", "12", "3", "Aisle", None, "0", "0", "0")
    with sdk.serving(transport) as url:
        async with bench(notices.mount, person.mount, slot(url)) as b:
            results = [(await b.call("mcp__notes__book")).text for _ in range(3)]
            assert (await b.call("mcp__notes__where")).text == tmp_path.resolve().as_uri()
    assert results == ["booked seats=3 side='aisle'", "decline", "cancel"]
    first, second, third, fourth, *_ = person.asked
    assert first.text.startswith('The MCP server "notes" asks: Which seats?')
    assert "give a whole number" in second.text
    assert "maximum of 9" in third.text
    assert fourth.options == ("window", "aisle", "Leave it out")
    assert notices == []


async def test_a_link_is_shown_for_the_person_to_open(bench, sdk):
    person = Person("Done", "Decline")
    with sdk.serving() as url:
        async with bench(person.mount, slot(url)) as b:
            results = [(await b.call("mcp__notes__pay")).text for _ in range(2)]
    assert results == ["accept", "decline"]
    assert person.asked[0].text.endswith("open it in your browser: https://example.com/pay")


@pytest.mark.slow
async def test_the_timeout_stands_still_while_a_person_thinks(bench, sdk):
    with sdk.serving() as url:
        async with bench(Person("", "", pause=6).mount, slot(url, timeout=10)) as b:
            assert (await b.call("mcp__notes__book")).text == "booked seats=2 side='window'"


async def test_with_nobody_to_ask_a_form_is_declined_unless_defaults_will_do(bench, sdk, notices):
    with sdk.serving() as url:
        async with bench(notices.mount, slot(url)) as b:
            assert (await b.call("mcp__notes__book")).text == "decline"
        async with bench(notices.mount, slot(url, accept_defaults=True)) as b:
            assert (await b.call("mcp__notes__book")).text == "booked seats=2 side='window'"
    [notice] = notices
    assert "nobody could be asked, so its question was declined: 'Which seats?'" in notice


@pytest.mark.parametrize(
    ("schema", "said", "value"),
    [
        ({"type": "boolean"}, "y", True),
        ({"type": "boolean", "default": False}, "", False),
        ({"type": "number"}, " 2.5 ", 2.5),
        ({"oneOf": [{"const": "r", "title": "Red"}]}, "red", "r"),
        ({"type": "array", "items": {"enum": ["a", "b", "c"]}}, "c, a", ["c", "a"]),
        ({"type": "string"}, "Leave it out", None),
    ],
)
def test_an_answer_is_read_as_its_field_wants(schema, said, value):
    [field] = fields_of({"properties": {"x": schema}})
    assert field.read(said) == value


async def test_a_server_that_was_given_another_folder_is_told_no_root(bench, tmp_path):
    def program(name, folder):
        args = (str(Path(__file__).with_name("sdk_server.py")), str(folder))
        return Mount(name, mcp, McpConfig(command=sys.executable, args=args, startup_timeout=120))

    (other := tmp_path / "other").mkdir()
    async with bench(program("here", "."), program("there", other)) as b:
        assert (await b.call("mcp__here__where")).text == tmp_path.resolve().as_uri()
        assert "roots" in (refusal := await b.call("mcp__there__where")).text
        assert refusal.error_code
