"""What the subcommands of `dsh` share. Importing it is cheap, so that `--help` is quick.

A subcommand is a module with `add_arguments(parser)` and `main(options) -> int`. Another
distribution adds one through the entry-point group `dsh.commands`.
"""

from dsh_command._calls import call_gist
from dsh_command._exits import (
    DONE,
    FAILED,
    INTERRUPTED,
    LIMIT,
    USAGE,
    exit_code_for,
    run_until_signal,
)
from dsh_command._options import (
    add_agent_options,
    add_json_option,
    add_limit_options,
    add_network_options,
    add_profile_options,
    add_sandbox_options,
    add_worktree_option,
    agent_from,
    amount,
    blueprint_from,
    limits_from,
    positive,
    set_planning,
    with_network_options,
)
from dsh_command._services import mounts_providing, service_from, settings_from
from dsh_command._sessions import chosen_session, expand_session_id, place_from, session_to_resume
from dsh_command._terminal import (
    Style,
    note,
    one_line,
    paint,
    print_diff,
    print_json,
    print_table,
    printable,
)
from dsh_command._trust import ask_for_trust, offer_trust

__all__ = [
    "DONE",
    "FAILED",
    "INTERRUPTED",
    "LIMIT",
    "USAGE",
    "Style",
    "add_agent_options",
    "add_json_option",
    "add_limit_options",
    "add_network_options",
    "add_profile_options",
    "add_sandbox_options",
    "add_worktree_option",
    "agent_from",
    "amount",
    "ask_for_trust",
    "blueprint_from",
    "call_gist",
    "chosen_session",
    "exit_code_for",
    "expand_session_id",
    "limits_from",
    "mounts_providing",
    "note",
    "offer_trust",
    "one_line",
    "paint",
    "place_from",
    "positive",
    "print_diff",
    "print_json",
    "print_table",
    "printable",
    "run_until_signal",
    "service_from",
    "session_to_resume",
    "set_planning",
    "settings_from",
    "with_network_options",
]
