"""The command line: ``python -m nifty_cl COMMAND``."""

import argparse
from collections.abc import Sequence

from .backends.report import report


def _info(arguments: argparse.Namespace) -> None:
    print(report())


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that `argv` names; by default, that of the process."""
    parser = argparse.ArgumentParser("python -m nifty_cl")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    info = commands.add_parser("info", help="print devices, FFT engines, threads and versions")
    info.set_defaults(command=_info)
    arguments = parser.parse_args(argv)
    arguments.command(arguments)


if __name__ == "__main__":
    main()
