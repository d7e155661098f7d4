"""A script, the loader that goes before it, and the payload that the loader reads."""

from __future__ import annotations

import marshal
import sys
from typing import Any

from dsh_portable._modules import bytecode, needed_by

# A checkpoint holds up a tool call, so it imports only built-in modules and avoids `compile`, whose
# first call costs a third of a save. It reads not a byte more than the payload, as the rest of the
# input is the script's. Any Python 3 can parse it.
_LOADER = """
import marshal, sys
def receive():
    def read(size):
        data = bytearray()
        while len(data) < size:
            data += sys.stdin.buffer.raw.read(size - len(data)) or sys.exit("the input ended early")
        return data
    head = read(5)
    data = read(int.from_bytes(head[1:], "big"))
    if head[0]:
        import zlib
        data = zlib.decompress(data)
    version, sources, compiled, request = marshal.loads(data)
    class FromMemory:
        def find_spec(self, name, path=None, target=None):
            if name in sources:
                return type(sys.__spec__)(name, self, is_package=True)
        def create_module(self, spec):
            return None
        def exec_module(self, module):
            name = module.__name__
            code = compiled.get(name) if version == sys.version else None
            exec(marshal.loads(code) if code else sources[name], vars(module))
    sys.meta_path.insert(0, FromMemory())
    return request
request = receive()
"""
_MARSHAL_VERSION = 2
"""Every Python 3 reads plain data in this version of the format."""


class Program:
    """`script` may import modules of dsh, and finds its input in the variable `request`."""

    def __init__(self, script: str) -> None:
        self._script = script
        self.source = _LOADER + script
        """For `python -I -S -c`."""

    def payload(self, request: Any, *, compiled: bool = False, compressed: bool = False) -> bytes:
        """What to write to the program's input. `request` is made of built-in types.

        `compiled` adds bytecode, which spares a Python like ours the compiling. Others ignore it.
        """
        sources = needed_by(self._script)
        code = {name: bytecode(name) for name in sources if compiled and sources[name]}
        data = marshal.dumps((sys.version, sources, code, request), _MARSHAL_VERSION)
        if compressed:
            import zlib

            data = zlib.compress(data, 1)
        return bytes([compressed]) + len(data).to_bytes(4, "big") + data
