"""Bash as a kind of terminal."""

from dsh_terminal import TerminalBackend


def bash_backend(program: str) -> TerminalBackend:
    return TerminalBackend(
        "shell",
        "bash",
        # +H: an exclamation mark in a command is text, as it is in a script.
        (program, "--noprofile", "--norc", "+H", "-i"),
        {"HISTFILE": "", "BASH_SILENCE_DEPRECATION_WARNING": "1"},
        _prompt_env,
    )


def _prompt_env(token: str) -> dict[str, str]:
    """Before each prompt, put back a PS1 that begins and ends with the marks."""
    serial = "$$.$((_dsh_prompts=${_dsh_prompts:-0}+1))"
    begin, end = f"133;A;{token}", f"133;D;$?;{token};{serial}"
    return {"PROMPT_COMMAND": rf'PS1="\[\e]{begin}\a\]$ \[\e]{end}\a\]"'}
