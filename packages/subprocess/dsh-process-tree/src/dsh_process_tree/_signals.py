"""A command starts with every signal at its default, however dsh itself was started.

`nohup` and a script's `&` leave signals ignored. Each descendant would inherit that, a shell cannot
undo it, and Ctrl-C in a terminal would do nothing.
"""

from __future__ import annotations

import signal
from collections.abc import Callable

# Python ignores these two for itself, and Popen puts them back.
_SIGNALS = signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}
_RESET_BY_RUNNERS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}


def signal_reset(*, is_runner: bool = False) -> Callable[[], None] | None:
    """For Popen's `preexec_fn`. It is None unless it is needed, since it costs a whole fork."""
    numbers = _SIGNALS - _RESET_BY_RUNNERS if is_runner else _SIGNALS
    ignored = [number for number in numbers if signal.getsignal(number) == signal.SIG_IGN]
    if not ignored and not signal.pthread_sigmask(signal.SIG_BLOCK, ()):
        return None

    def reset() -> None:
        # This must take no lock: another thread may have held it at the fork.
        for number in ignored:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    return reset
