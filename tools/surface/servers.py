"""The methods and routes that dsh serves."""

import inspect
import re
from collections.abc import Iterator
from unittest.mock import Mock

from dsh_sdk_server._server import SdkServer
from dsh_web_ui import _app, _methods
from surface.markdown import code, signature, table


def chapter() -> Iterator[str]:
    yield "## Servers"
    yield "### SDK methods"
    yield "[Editors and SDKs](editors-and-sdks.md#methods) says what each does."
    rows = []
    for name, method in SdkServer(Mock(), Mock()).methods().items():
        fields = method.params.model_fields.items()
        rows.append([code(name), signature((f.alias or key, f.is_required()) for key, f in fields)])
    yield from table(["Method", "Arguments"], rows)

    yield "### Web routes"
    yield "Of [`dsh web`](web-ui.md)."
    routes = re.findall(r'(WebSocket)?Route\("([^"]+)"', inspect.getsource(_app))
    yield from table(["Route", "Kind"], [[code(path), kind or "HTTP"] for kind, path in routes])

    yield "### Web methods"
    yield "What the page calls over its socket."
    rows = []
    for name, function in _methods._METHODS.items():
        _, *parameters = inspect.signature(function).parameters.values()
        rows.append([code(name), signature((p.name, p.default is p.empty) for p in parameters)])
    yield from table(["Method", "Arguments"], rows)
