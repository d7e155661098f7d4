"""`dsh compare`, and results that the first release wrote."""

import json
from html.parser import HTMLParser

import pytest

from .test_batch import Batch

RELEASED = """\
{"id":"b","attempt":1,"verdict":"failed","reason":"completed","answer":"Done.","steps":1,\
"usage":{"inputTokens":1720,"outputTokens":2},"seconds":2.649,"model":"openai/gpt-test",\
"digest":"c2b458d9a618","directory":"attempts/b-3e23e8160039/1"}
{"id":"a","attempt":1,"verdict":"passed","reason":"completed","answer":"Done.","steps":1,\
"usage":{"inputTokens":1720,"outputTokens":2},"seconds":2.813,"model":"openai/gpt-test",\
"digest":"bb005645fff3","directory":"attempts/a-ca978112ca1b/1"}
"""
VERDICTS = {"+": "passed", "-": "failed", "!": "error", "?": "unverified"}
MARKUP = "<img src=x>\x1b[2J"


def write(folder, model, tasks, **more):
    """Each task has a mark for each attempt."""
    folder.mkdir(exist_ok=True)
    common = {"model": model, "digest": "", "directory": "", "steps": 4, "seconds": 2}
    with (folder / "results.jsonl").open("a") as results:
        for name, marks in tasks.items():
            for number, mark in enumerate(marks, 1):
                row = {"id": name, "attempt": number, "verdict": VERDICTS[mark], "task": name[0]}
                print(json.dumps(row | common | more), file=results)


def test_runs_are_paired_by_task_and_shown_by_tag(dsh):
    old, new = dsh.workspace / "old", dsh.workspace / "new"
    write(old, "x/one", {"a": "--", "b": "++", MARKUP: "+-", "gone": "++", "free": "?"})
    usage = {"inputTokens": 1, "cost": 0.5}
    write(new, "x/two", {"a": "++++", "b": "+!"}, tags=[MARKUP], usage=usage)
    write(new, "x/two", {MARKUP: "++", "free": "?"}, usage=usage)
    with (new / "results.jsonl").open("a") as results:
        results.write('{"id":"still being writ')
    shown = json.loads(dsh("compare", "old", "new", "--json", "--html", "page.html").stdout)
    figures = [
        (f["run"], f["tag"], f["rate"]["value"], f["difference"] and f["difference"]["value"])
        for f in shown["figures"]
    ]
    assert figures == [
        ("old", None, 2.5 / 4, None),
        ("new", None, 2.5 / 3, 1 / 3),
        ("old", MARKUP, 0.5, None),
        ("new", MARKUP, 0.75, 0.25),
    ]
    means = [shown["figures"][1][name] for name in ("errors", "paired", "cost", "steps", "seconds")]
    assert means == [1, 3, 0.5, 4, 2]
    flips = [(flip["id"], flip["before"], flip["after"]) for flip in shown["runs"][1]["flips"]]
    assert flips == [("b", [2, 2], [1, 2]), (MARKUP, [1, 2], [2, 2]), ("a", [0, 2], [4, 4])]

    text = dsh("compare", "old", "new").stdout
    assert "no more than chance could explain: 2 better, 1 worse, of 3 tasks" in text
    assert "leaves out: 1." in text
    assert "worse   2/2 to 1/2  b\n" in text
    assert "\x1b" not in text

    page, tags, words = HTMLParser(), [], []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), words.append
    page.feed((dsh.workspace / "page.html").read_text())
    assert (tags.count("circle"), {"img", "script", "link"} & {*tags}) == (6, set())
    assert MARKUP in words


@pytest.mark.slow
def test_two_models_in_one_folder_are_paired_by_what_their_tasks_say(dsh):
    write(dsh.workspace / "out", "x/two", {f"{name} two": "+" for name in "abcdefgh"})
    assert "Name another folder" in dsh("compare", "out", expect=2).stderr
    write(dsh.workspace / "out", "x/one", {f"{name} one": "-" for name in "abcdefgh"})
    finding = "out (x/two) passes more often than out (x/one): 8 better, 0 worse, of 8 tasks."
    assert finding in dsh("compare", "out").stdout
    assert "Name the --out of a batch" in dsh("compare", "out", "gone", expect=2).stderr


@pytest.mark.only_on("linux")
def test_results_of_the_first_release_resume_and_compare(dsh):
    batch = Batch(dsh)
    for folder in (batch.out, batch.root / "before"):
        folder.mkdir()
        (folder / "results.jsonl").write_text(RELEASED)
    verifiers = {"a": "true", "b": "false", "c": "true"}
    batch.write(*({"id": n, "prompt": "Hi", "verify": v} for n, v in verifiers.items()))
    batch()
    assert len(batch.server.requests) == 1
    assert (batch.out / "results.jsonl").read_text().startswith(RELEASED)
    assert "0 better, 0 worse, of 2 tasks" in dsh("compare", "before", "out").stdout
