"""Learn behaviours that mean the same on every track.

examples:
  fasttraj behaviours tracks.csv -n 3 -o behaviours.json
  fasttraj behaviours labelled.csv --label mode --set channels=depth -o modes.json
  fasttraj segment tracks.csv --model behaviours.json -o segmented.csv

Segmenting with the model adds a `behaviour` column, which is null where none fits.
"""

from argparse import ArgumentParser, Namespace

from fasttraj.cli import console, flags


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser)
    parser.add_argument("-o", "--out", required=True, metavar="MODEL", help="the file to save")
    group = parser.add_argument_group("behaviours")
    group.add_argument("-n", "--n", type=int, help="how many to find without labels")
    group.add_argument("--label", metavar="COLUMN", help="or learn one for each of its values")
    flags.add_method_options(parser, "any other option: penalty, channels, seed")


def run(args: Namespace) -> None:
    from fasttraj import io
    from fasttraj.methods.behaviours import Behaviours

    io.refuse_replacing_inputs(args.out, args.inputs)
    columns = flags.column_keywords(args)
    keywords = {"n": args.n, "label": args.label, "threads": args.threads, **columns}
    behaviours = Behaviours.fit(
        io.read(args.inputs, **columns), **keywords | flags.method_options(args)
    )
    behaviours.save(args.out)
    rows = behaviours.describe().to_pylist()
    console.result(args, console.table(rows), rows)
