"""The command line: ``python -m nifty_cl COMMAND``."""

import argparse
import os
import runpy
import sys
from collections.abc import Sequence

from .backends.report import report
from .base import config
from .compat import install
from .compat.startup import reach_children


def _info(arguments: argparse.Namespace) -> None:
    print(report())


def _existing(path: str) -> str:
    if not os.path.isfile(path):
        raise argparse.ArgumentTypeError(f"must be a Python file, but there is no file {path!r}")
    return path


def _run(arguments: argparse.Namespace) -> None:
    install()
    reach_children()
    if arguments.accelerate:
        config.update("accelerate", True)
        os.environ["NIFTY_CL_ACCELERATE"] = "1"  # For child processes.
    sys.argv = [arguments.script, *arguments.args]
    # As `python script.py` does: the script's folder takes the place of the current one.
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(arguments.script))
    runpy.run_path(arguments.script, run_name="__main__")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that `argv` names; by default, that of the process."""
    parser = argparse.ArgumentParser("python -m nifty_cl")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    info = commands.add_parser("info", help="print devices, FFT engines, threads and versions")
    info.set_defaults(command=_info)
    run = commands.add_parser(
        "run", help="run a script that imports nifty.cl or nifty8 on nifty_cl"
    )
    run.add_argument(
        "--accelerate",
        action="store_true",
        help="accelerate optimize_kl also where the script passes its own solvers",
    )
    run.add_argument("script", type=_existing, help="the Python file")
    run.add_argument("args", nargs=argparse.REMAINDER, help="passed on to the script")
    run.set_defaults(command=_run)
    arguments = parser.parse_args(argv)
    arguments.command(arguments)


if __name__ == "__main__":
    main()
