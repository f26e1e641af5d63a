"""The command line. A command is a module with `add_arguments` and `run`.

Its docstring is its help: a summary line, then examples. It imports the library inside `run`, so
that asking for help stays quick.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from fasttraj import __version__
from fasttraj.errors import InputError

COMMANDS = (
    "demo", "segment", "evaluate", "compare", "tune", "behaviours", "fit", "classify", "plot",
    "methods", "compile",
)  # fmt: skip


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fasttraj")
    parser.add_argument("--version", action="version", version=f"fasttraj {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        if not find_spec(f"fasttraj.cli.{name}"):
            continue
        module = import_module(f"fasttraj.cli.{name}")
        summary, _, examples = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.add_argument("-q", "--quiet", action="store_true", help="print only errors")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except InputError as error:
        print(f"fasttraj: {error}", file=sys.stderr)
        return 2
    return 0
