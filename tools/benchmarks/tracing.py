"""What tracing adds to a launch, a step and an exit, with a collector that works, or does not."""

import socket
import sys
from statistics import median

from harness import LAUNCHES, answer, run, shell_call

from dsh_testing.collector import Collector

STEPS = 100


def main() -> None:
    with Collector() as working, Collector() as silent, socket.socket() as deaf:
        silent.status = None
        deaf.bind(("127.0.0.1", 0))
        endpoint = "--set=tracing.endpoint={}".format
        cases = {
            "off": [],
            "on": [endpoint(working.url)],
            "with content": [endpoint(working.url), "--set=tracing.content=true"],
            "refused": [endpoint(f"http://127.0.0.1:{deaf.getsockname()[1]}")],
            "silent": [endpoint(silent.url)],
        }
        short, steps = {name: [] for name in cases}, {name: [] for name in cases}
        for number in range(LAUNCHES):  # In turns, so that a change of load meets them all.
            for name, sys.argv[1:] in cases.items():
                short[name].append(run([answer()]))
                if number % 3 == 0:
                    steps[name] += run([*map(shell_call, range(STEPS)), answer()]).gaps[5:-1]
    print(f"{'ms':<14}{'launch':>8}{'step':>8}{'exit':>8}")
    for name, runs in short.items():
        figures = [each.launch for each in runs], steps[name], [each.gaps[0] for each in runs]
        print(f"{name:<14}" + "".join(f"{median(each) * 1000:8.1f}" for each in figures))


if __name__ == "__main__":
    main()
