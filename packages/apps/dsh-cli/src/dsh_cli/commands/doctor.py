"""Check what works on this machine with a profile, and say how to fix what does not."""

import platform
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from dsh_cli._review import review_plan
from dsh_command import (
    DONE,
    FAILED,
    add_json_option,
    add_profile_options,
    blueprint_from,
    print_json,
    print_table,
    run_until_signal,
)
from dsh_kernel import DshError, describe
from dsh_launch import CHECKUP, Finding
from dsh_runtime import Harness, dsh_home, open_harness
from dsh_shell import Command, Shell


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_json_option(parser)


def main(options: Namespace) -> int:
    async def examine() -> int:
        findings = await _findings(options)
        if options.json:
            print_json([asdict(finding) for finding in findings])
        else:
            rows = []
            for finding in findings:
                first, *more = [*finding.detail.splitlines(), *filter(None, [finding.remedy])]
                rows += [[finding.status, finding.subject, first], *(["", "", m] for m in more)]
            print_table(["STATUS", "CHECK", "DETAIL"], rows)
        return FAILED if any(finding.status == "failed" for finding in findings) else DONE

    return run_until_signal(examine)


async def _findings(options: Namespace) -> list[Finding]:
    findings = [
        Finding("ok", "python", f"{platform.python_version()} on {platform.system()}"),
        _home(dsh_home()),
    ]
    blueprint = blueprint_from(options)
    findings += [Finding("ok", "profile", str(blueprint.profile.path))]
    findings += review_plan(blueprint.mounts())
    try:
        async with open_harness(blueprint, on_notice=lambda _: None) as harness:
            findings += [*_model(harness), *await _shell(harness)]
            findings += await harness.scope.events.run(CHECKUP, None, _nothing_more)
    except (DshError, ExceptionGroup) as error:
        findings.append(Finding("failed", "start", describe(error)))
    return findings


def _home(home: Path) -> Finding:
    nearest = next(path for path in (home, *home.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        remedy = "Set DSH_HOME to a folder that you can write."
        return Finding("failed", "home", f"{home}: {error.strerror}", remedy)
    return Finding("ok", "home", str(home))


def _model(harness: Harness) -> list[Finding]:
    """Only whether it has an adapter. The adapter reports on itself."""
    try:
        harness.model()
    except DshError as error:
        return [Finding("failed", "model", str(error))]
    return []


async def _shell(harness: Harness) -> list[Finding]:
    if not (shell := harness.scope.find(Shell)):
        return []
    try:
        finished = await shell.run(Command("echo ok", timeout=20))
    except DshError as error:
        return [Finding("failed", "shell", str(error))]
    if finished.code != 0:
        return [Finding("failed", "shell", f"`echo ok` failed: {finished.output}")]
    return [Finding("ok", "shell", f"ran a command in {harness.cwd}")]


async def _nothing_more(_: None) -> list[Finding]:
    return []
