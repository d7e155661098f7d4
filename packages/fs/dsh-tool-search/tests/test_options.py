import pytest

from dsh_kernel import Mount
from dsh_tool_search import tool_search

FILES = {
    "a.py": "one\nTODO two\nthree\nfour\nfive\ntodo six\nTODO seven\neight\n",
    "b.ts": "call(\r\n  todo,\r\n)\r\n",
    "app/[slug]/x/page.tsx": "page\n",
    "app/[[...post-id]]/page.tsx": "page\n",
}


@pytest.fixture
async def b(bench, unconfined, workspace):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text.encode())
    async with bench(*unconfined, Mount("tool-search", tool_search), cwd=workspace) as opened:
        yield opened


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"-n": True, "type": "ts"}, "b.ts|Line 2:   todo,"),
        ({"type": "py", "glob": "b*"}, "No matches found"),
        ({"glob": "!*.py", "mode": "files"}, "b.ts"),
        ({"pattern": "page", "glob": "!x", "mode": "files"}, "app/[[...post-id]]/page.tsx"),
        ({"-i": True, "output_mode": "count"}, "a.py:3|b.ts:1"),
        ({"output_mode": "files_with_matches", "-C": 2}, "a.py|b.ts"),
        ({"glob": "*.py", "-B": 2}, "a.py|Line 4- four|Line 5- five|Line 6: todo six"),
        ({"path": "b.ts", "context": 9, "-B": 0}, "b.ts|Line 2:   todo,|Line 3- )"),
        (
            {"pattern": "t.o|seven", "include": "a.py", "context": 1},
            "a.py|Line 1- one|Line 2: TODO two|Line 3- three|Line 6- todo six|Line 7: TODO seven"
            "|Line 8- eight",
        ),
        ({"pattern": r"call\(.*?,$", "multiline": True}, "b.ts|Line 1: call(|Line 2:   todo,"),
        ({"pattern": "^one\n", "multiline": True}, "a.py|Line 1: one"),
        (
            {"ignore_case": True, "offset": 2, "head_limit": 0},
            "a.py|Line 7: TODO seven||b.ts|Line 2:   todo,||(Showing the last 2 of 4 matches)",
        ),
        ({"pattern": "page", "include": "app/[slug]/**", "mode": "files"}, "app/[slug]/x/page.tsx"),
    ],
)
async def test_grep(b, arguments, found):
    result = await b.call("grep", **{"pattern": "todo"} | arguments)
    assert result.text == found.replace("|", "\n")


async def test_pages_follow_each_other(b):
    first = (await b.call("grep", pattern="(?i)todo", limit=1)).text
    assert first.startswith("a.py\nLine 2: TODO two\n\n(Showing 1 of 4 matches.")
    assert first.endswith("(Use offset=1 to continue)")
    second = (await b.call("grep", pattern="(?i)todo", limit=1, offset=1)).text
    assert second.startswith("a.py\nLine 6: todo six\n\n")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("app/[slug]/**/*.tsx", "app/[slug]/x/page.tsx"),
        ("**/[[...post-id]]/*", "app/[[...post-id]]/page.tsx"),
        ("[ac].py", "a.py"),
    ],
)
async def test_brackets_are_a_folders_name_or_a_class(b, pattern, found):
    assert (await b.call("glob", pattern=pattern)).text == found
