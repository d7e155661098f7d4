"""Print the script with which a shell completes dsh's commands and options."""

from argparse import ArgumentParser, Namespace

from dsh_command import DONE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def main(options: Namespace) -> int:
    from argcomplete import shellcode

    print(shellcode(["dsh"], shell=options.shell))
    return DONE
