"""Score and time every method on labelled tracks.

examples:
  fasttraj compare labelled.csv --label mode
  fasttraj compare labelled.csv --label mode --tuned --method tsmf --method cbsmot
  fasttraj compare labelled.csv --label mode --model mine.json --segment their_ids
"""

from argparse import ArgumentParser, Namespace

from fasttraj.cli import console, flags
from fasttraj.cli.tune import add_search, search_keywords
from fasttraj.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser)
    flags.add_labels(parser)
    group = parser.add_argument_group("rows", "Each of the first three may be repeated.")
    for flag, metavar, help in (
        ("--method", "NAME", "a method to run (default: all)"),
        ("--model", "FILE", "also run a saved method"),
        ("--segment", "COLUMN", "also score a column of segment ids"),
    ):
        group.add_argument(flag, metavar=metavar, help=help, action="append", default=[])
    group.add_argument("--max-gap", metavar="TIME", default="auto", help="the same for all methods")
    group.add_argument("--tuned", action="store_true", help="tune each method, and cross-validate")
    add_search(parser)


def run(args: Namespace) -> None:
    from fasttraj.api.loading import load
    from fasttraj.io import read
    from fasttraj.methods.base import Method
    from fasttraj.methods.registry import as_method
    from fasttraj.tuning.comparison import all_methods, compare

    listed = map(as_method, args.method) if args.method else all_methods(args.tuned)
    methods = {method.name: method for method in listed}
    for path in args.model:
        methods[path] = load(path)
        if not isinstance(methods[path], Method):
            raise InputError(f"{path} is a detector. Give a method saved by `fasttraj tune`.")
    points = read(args.inputs, **flags.column_keywords(args))
    with console.progress(args, "methods") as progress:
        rows = compare(
            points,
            methods,
            segment=args.segment,
            max_gap=flags.value(args.max_gap),
            tuned=args.tuned,
            progress=progress,
            **search_keywords(args),
        ).to_pylist()
    console.result(args, console.table(rows), rows)
