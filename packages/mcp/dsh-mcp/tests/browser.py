"""A `$BROWSER` whose user agrees to everything: it follows the link and its redirects."""

import json
import os
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

if record := os.environ.get("BROWSER_RECORD"):
    Path(record).write_text(json.dumps(dict(os.environ)))
build_opener(ProxyHandler({})).open(sys.argv[1], timeout=60).close()
