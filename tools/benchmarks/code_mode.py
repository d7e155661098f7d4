"""What a call costs inside `run_code`, beside a shell step. Both go through the real command.

A call's cost is the time of a step whose program makes many, less that of one which makes none.
"""

import json
import statistics
import sys

from harness import answer, reply, run, shell_call

ROUNDS, STEPS, CALLS = 5, 20, 200
FILES = f"for n in range({CALLS}): open(str(n), 'w').write('old')"
CALLED = {
    "job_list": "tools.job_list()",  # It does no work, so this is the cost of the call itself.
    "read": "tools.read(file_path=str(n))",
    "edit": "tools.edit(file_path=str(n), old_string='old', new_string='new')",
    "bash": "tools.bash(command='true')",
}


def program_call(number: int, code: str) -> bytes:
    block = {"type": "tool_use", "id": f"code_{number}", "name": "run_code", "input": {}}
    arguments = json.dumps({"code": f"{code}\n# {number}"})
    return reply(block, [{"type": "input_json_delta", "partial_json": arguments}], "tool_use")


def measure() -> dict[str, float]:
    loops = [f"for n in range({CALLS}): await {call}" for call in CALLED.values()]
    programs = [FILES, "pass", *loops]
    steps = [*map(shell_call, range(STEPS)), *map(program_call, range(len(programs)), programs)]
    done = run([*steps, answer()])
    if b"Error: " in done.last_request:
        raise SystemExit("A call failed, so the figures would mean nothing.")
    gaps = done.gaps
    shell, (_, empty, *many, _) = statistics.median(gaps[5:STEPS]), gaps[STEPS:]
    rows = {"shell step, ms": shell * 1000, "step with an empty program, ms": empty * 1000}
    for name, seconds in zip(CALLED, many, strict=True):
        rows[f"inner {name}, ms"] = (seconds - empty) / CALLS * 1000
        rows[f"  {name}, % of a shell step"] = (seconds - empty) / CALLS / shell * 100
    return rows


def main() -> None:
    sys.argv += ["--set", "code-runner.use=code-python", "--set", "tool-code.use=tool-code"]
    rounds = [measure() for _ in range(ROUNDS)]
    for name in rounds[0]:
        print(f"{name:<40}{statistics.median(each[name] for each in rounds):8.1f}")


if __name__ == "__main__":
    main()
