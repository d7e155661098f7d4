"""Check what works on this machine with a profile, and say how to fix what does not."""

import platform
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace
from pathlib import Path

from dsh_cli._live_check import live_findings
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
from dsh_credentials import Credentials
from dsh_kernel import DshError, describe, well_formed
from dsh_launch import CHECKUP, Finding, build
from dsh_llm import Llm
from dsh_profile import load_profile
from dsh_project.others import unused_files
from dsh_runtime import Blueprint, Harness, dsh_home, open_harness
from dsh_secrets import redact_urls
from dsh_shell import Command, Shell

_NOT_LIVE = Path(__file__).parents[1] / "not-live.toml"


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    add_json_option(parser)
    parser.add_argument(
        "--live", action="store_true", help="also make a real tool round and a resume on the model"
    )


def main(options: Namespace) -> int:
    async def examine() -> int:
        findings = [_without_tokens(finding) for finding in await _findings(options)]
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
        Finding("ok", "dsh", build().describe()),
        Finding("ok", "python", f"{platform.python_version()} on {platform.system()}"),
        _home(dsh_home()),
    ]
    blueprint = blueprint_from(options)
    findings += [Finding("ok", "profile", str(blueprint.profile.path))]
    findings += _project(blueprint)
    findings += review_plan(blueprint.mounts())
    try:
        async with open_harness(blueprint, on_notice=lambda _: None) as harness:
            findings += [*_model(harness), *_stored_keys(harness), *await _shell(harness)]
            findings += _workspace(harness.cwd)
            findings += await harness.scope.events.run(CHECKUP, None, _nothing_more)
        if options.live:
            findings += await _live(blueprint)
    except (DshError, ExceptionGroup) as error:
        findings.append(Finding("failed", "start", describe(error)))
    return findings


def _without_tokens(finding: Finding) -> Finding:
    """The report is for pasting, and a gateway may keep an account's token in its path."""
    remedy = finding.remedy and redact_urls(finding.remedy)
    return replace(finding, detail=redact_urls(finding.detail), remedy=remedy)


def _project(blueprint: Blueprint) -> list[Finding]:
    findings = []
    if setup := blueprint.project:
        findings += [Finding("warning", "project", notice) for notice in setup.notices()]
        for source in setup.sources:
            if source.layers and setup.is_trusted:
                findings.append(Finding("ok", "project", f"{source.path} is trusted"))
            if source.unused:
                findings.append(
                    Finding("warning", "not used", f"{source.path}: {'; '.join(source.unused)}")
                )
    others = unused_files(blueprint.launch.cwd, blueprint.profile)
    return findings + [
        Finding("warning", "not used", str(path), remedy) for path, remedy in others.items()
    ]


def _home(home: Path) -> Finding:
    nearest = next(path for path in (home, *home.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        remedy = "Set DSH_HOME to a folder that you can write."
        return Finding("failed", "home", f"{home}: {error.strerror}", remedy)
    return Finding("ok", "home", str(home))


def _workspace(path: str | None) -> list[Finding]:
    if not path or path == well_formed(path):
        return []
    detail = f"{well_formed(path)} is not UTF-8, so no session can start there"
    return [Finding("failed", "workspace", detail, "Rename the folder.")]


def _model(harness: Harness) -> list[Finding]:
    try:
        model = harness.model()
    except DshError as error:
        return [Finding("failed", "model", str(error))]
    llm = harness.scope.find(Llm)
    if not (account := llm and llm.adapter(model.provider).account()):
        return [Finding("ok", "model", model.route)]
    if account.problem:
        return [Finding("warning", "model", f"{model.route} cannot be used yet", account.problem)]
    key = f"the key from {account.key_source}" if account.key_source else "no key"
    return [Finding("ok", "model", f"{model.route} at {account.address}, with {key}")]


def _stored_keys(harness: Harness) -> list[Finding]:
    try:
        if credentials := harness.scope.find(Credentials):
            credentials.list()
    except DshError as error:
        return [Finding("failed", "key", str(error))]
    return []


async def _live(blueprint: Blueprint) -> list[Finding]:
    """In an empty workspace, and without the slots that would read one or run the user's hooks."""
    notices: dict[str, None] = {}
    profile = blueprint.profile.without(load_profile(str(_NOT_LIVE), blueprint.folders))
    with tempfile.TemporaryDirectory(prefix="dsh-doctor-") as folder:
        launch = replace(blueprint.launch, cwd=Path(folder).resolve())
        blueprint = replace(blueprint, profile=profile, launch=launch, project=None)
        async with open_harness(blueprint, on_notice=notices.setdefault) as harness:
            findings = await live_findings(harness)
    return [*findings, *(Finding("warning", "notice", text) for text in notices)]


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
