from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dsh_llm import Message, Source, Text, ToolCall
from dsh_session import AssistantMessage, SessionEvent, SessionHeader, StoredLog, UserMessage
from dsh_session_export import to_html, to_markdown

PIECES = ["```", "````", "\n", "\n\n", "</pre>", "<script>", "![a](b)", "# ", "&lt;", "é", "*a*"]
markup = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda parts: "x" + "".join(parts))


def log_of(text):
    content = (Text(text=text), ToolCall(id="1", name=text, arguments=text))
    answer = Message(role="assistant", content=content, source=Source(kind="model"))
    records = [
        UserMessage(message=Message.from_user(text)),
        AssistantMessage(turn=1, step=1, message=answer),
    ]
    events = [SessionEvent(seq, 0, record) for seq, record in enumerate(records)]
    return StoredLog(SessionHeader(id=text), events)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes))

    def handle_data(self, data):
        self.texts.append(data)


@given(markup)
def test_text_adds_no_element_to_the_page(text):
    page = Page(to_html(log_of(text)))
    assert page.tags == Page(to_html(log_of("x"))).tags
    assert page.texts.count(f"\n{text}") == 3


@given(markup)
def test_text_adds_no_element_to_the_markdown(text):
    page, plain = (Page(MarkdownIt().render(to_markdown(log_of(each)))) for each in (text, "x"))
    assert page.tags == plain.tags
    assert page.texts.count(text.removesuffix("\n") + "\n") == 3
