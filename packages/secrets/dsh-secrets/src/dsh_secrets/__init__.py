"""What counts as a secret, and keeping it out of messages, settings and child processes.

Remote worlds run this too, so it keeps to the standard library of Python 3.8.
"""

from dsh_secrets._environment import child_environment, secret_values, withheld_names
from dsh_secrets._names import looks_secret
from dsh_secrets._settings import redact_settings
from dsh_secrets._text import HIDDEN, excerpt, redact, redact_urls
from dsh_secrets._urls import SHORTEST_SECRET, url_secrets

__all__ = [
    "HIDDEN",
    "SHORTEST_SECRET",
    "child_environment",
    "excerpt",
    "looks_secret",
    "redact",
    "redact_settings",
    "redact_urls",
    "secret_values",
    "url_secrets",
    "withheld_names",
]
