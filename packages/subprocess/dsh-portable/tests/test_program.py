import subprocess
import sys

import pytest

from dsh_portable import Program
from dsh_remote_testing import python38

FILES = {
    "__init__.py": "import pydantic",
    "main.py": "from {0}.parts import (\n    one,\n)\ndef run():\n    import {0}.late as late\n"
    "    return one.WORD + late.WORD",
    "parts/__init__.py": "",
    "parts/one.py": "WORD = 'caf'",
    "late.py": "WORD = 'é'",
    "unused.py": "UNUSED = 'not to be sent'",
}


@pytest.fixture(params=["ours", "3.8"])
def python(request):
    return python38() if request.param == "3.8" else sys.executable


@pytest.fixture
def package(tmp_path, monkeypatch):
    name = f"dsh_{tmp_path.name}"
    for path, text in FILES.items():
        (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name / path).write_text(text.format(name), encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    return name


def run(python, program, data):
    argv = [python, "-I", "-S", "-X", "utf8", "-c", program.source]
    done = subprocess.run(argv, input=data, capture_output=True, cwd="/")
    return (done.stdout + done.stderr).decode().strip()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_script_gets_its_modules_and_its_request(python, package, compiled, compressed):
    program = Program(f"from {package}.main import run\nprint(run(), ascii(request))")
    payload = program.payload({"a": (b"\0", "\udcff")}, compiled=compiled, compressed=compressed)
    assert run(python, program, payload) == r"café {'a': (b'\x00', '\udcff')}"


def test_only_what_is_imported_is_sent_and_nothing_is_imported_here(package):
    payload = Program(f"import {package}.main").payload(None)
    assert [word in payload for word in (b"'caf'", b"UNUSED", b"pydantic")] == [True, False, False]
    assert package not in sys.modules


def test_input_after_the_payload_is_left_for_the_script(python):
    program = Program("import os\nprint(len(request), os.read(0, 9))")
    assert run(python, program, program.payload("x" * 300_000) + b"rest") == "300000 b'rest'"


def test_a_payload_that_is_cut_short_runs_nothing(python):
    program = Program("print('ran')")
    assert run(python, program, program.payload(None)[:-1]) == "the input ended early"


def test_the_loader_imports_only_built_in_modules(python):
    listing = "import sys\nprint(*sorted(set(sys.modules) - set(sys.builtin_module_names)))"
    bare = subprocess.check_output([python, "-I", "-S", "-X", "utf8", "-c", listing], text=True)
    assert run(python, Program(listing), Program(listing).payload(None)) == bare.strip()


def test_a_missing_module_is_named_before_anything_is_sent():
    with pytest.raises(ModuleNotFoundError, match="dsh_absent has no source file"):
        Program("import dsh_absent").payload(None)
