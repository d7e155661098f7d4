import pytest

from dsh_change_check import change_check
from dsh_kernel import Mount
from dsh_tool_fs import FileToolsConfig, tool_fs

TOOLS = Mount("tool-fs", tool_fs, FileToolsConfig(apply_patch=True)), Mount("check", change_check)


@pytest.fixture
async def b(bench, unconfined, workspace):
    async with bench(*unconfined, *TOOLS, cwd=workspace) as opened:
        yield opened


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("a.py", "x = '\\d'\nif x:\n    pass\n", "if x:", "if x"),
        ("a.json", '{\n"a": 1,,\n"b": 2}'.replace(",,", ","), "1,", "1,,"),
        ("a.toml", "a = 1\nb = 2\n", "= 2", "= two"),
        ("a.yml", "a: !Ref x\nb: ${{ y }}\n", "b:", "b: c:"),
        ("a.js", "const a = <b/>;\nf(a?.b);\n", "b);", "b;"),
        ("a.ts", "type A = { b?: 1 };\nlet c = <A>{};\n", "let c =", "let c = ="),
        ("a.tsx", "let a: 1;\nf(<b>{a}</b>);\n", "{a}", "{a"),
        ("a.rs", "fn a() {\n    let b = 1;\n}\n", "1;", "(1;"),
        ("a.go", "package a\nfunc b() { c(1) }\n", "(1)", "(1"),
        ("a.sh", "set -e\necho $(date)\n", "$(date)", ") date"),
    ],
)
async def test_a_new_syntax_error_is_reported_once(b, workspace, name, text, old, new):
    assert "[check" not in (await b.call("write", file_path=name, content=text)).text
    broken = await b.call("edit", file_path=name, old_string=old, new_string=new)
    assert broken.error_code is None
    assert f"\n[check: new syntax error in {name}, " in broken.text
    assert "line 2" in broken.text
    assert new in (workspace / name).read_text()
    again = await b.call("edit", file_path=name, old_string=new, new_string=f"{new} ")
    assert "[check" not in again.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tsconfig.json", '{\n  // why\n  "a": 1,\n}'),
        ("chart.yaml", "{{- if .Values.a }}\na: b: c"),
        ("deep.json", "[" * 100_000),
        ("a.tsx", 'a && <a href="?a=1&b=2">Terms & Conditions</a>;'),
        ("a.ts", "export type * from './x';\nawait f<typeof import('./x')>();"),
        ("a.js", "export { default as a } from './a.json' with { type: 'json' };"),
        ("a.sh", "echo $((10#$x + 1)); exec 3<>f"),
        ("a.rs", 'unsafe extern "C" { pub safe fn abs(x: i32) -> i32; }'),
        ("notes.txt", "def ("),
    ],
    ids=lambda value: value[:14],
)
async def test_what_is_not_ours_to_judge_passes(b, name, text):
    assert (await b.call("write", file_path=name, content=text)).text.endswith("</content>")


async def test_each_file_of_a_patch_is_checked(b):
    added = "".join(
        f"*** Add File: {name}\n+{text}\n"
        for name, text in [("a.py", "("), ("b.py", "1"), ("c.json", "{")]
    )
    result = await b.call("apply_patch", input=f"*** Begin Patch\n{added}*** End Patch")
    assert [line.split()[5] for line in result.text.splitlines()[4:]] == ["a.py,", "c.json,"]
