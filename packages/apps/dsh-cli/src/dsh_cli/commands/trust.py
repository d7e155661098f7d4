"""Let this workspace's own settings, hooks and servers load, for as long as they stay the same."""

from argparse import ArgumentParser, Namespace

from dsh_command import DONE, FAILED, add_profile_options, ask_for_trust, blueprint_from, note
from dsh_kernel import DshError
from dsh_project.trust import find_setup, revoke
from dsh_runtime import Blueprint


def add_arguments(parser: ArgumentParser) -> None:
    add_profile_options(parser)
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--yes", action="store_true", help="show them, but ask nothing")
    how.add_argument("--revoke", action="store_true", help="take the trust back")


def main(options: Namespace) -> int:
    # Without the workspace's own settings, which may be why nothing else starts.
    base = Blueprint.load(
        options.profile, shipped=options.shipped_profiles, cwd=options.cwd, project=False
    )
    home, workspace = base.launch.home, base.launch.cwd
    if options.revoke:
        was = "is no longer" if revoke(home, workspace) else "was not"
        note(f"{workspace} {was} trusted.")
        return DONE
    if (setup := find_setup(workspace, home, base.profile, base.folders)) is None:
        note(f"{workspace} has no settings, hooks or servers of its own.")
        return DONE
    if setup.errors:
        raise DshError("INVALID_PROJECT", " ".join([*setup.errors, "Correct that, then trust it."]))
    answer = ask_for_trust(setup, assume_yes=options.yes)
    if answer is None:
        raise DshError("INVALID_USAGE", "Nobody answered. To trust it unasked, add --yes.")
    if answer:
        blueprint_from(options).mounts()  # A wrong setting is best heard of now.
    note("They load from the next launch." if answer else "They are not loaded.")
    return DONE if answer else FAILED
