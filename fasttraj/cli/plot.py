"""Draw segments, a verdict or a comparison.

examples:
  fasttraj plot tracks.csv -o segments.png
  fasttraj plot segmented.parquet --trajectory 42 --colour mode -o map.html
  fasttraj plot trips.csv --model typical.json -o verdict.svg
  fasttraj plot scores.csv -o scores.png

Points with no segment column are segmented first. A table from `compare` becomes a chart.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fasttraj.cli import console, flags
from fasttraj.errors import InputError

_PAGE = ".html"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser)
    parser.add_argument("-o", "--out", required=True, help=".png, .svg, .pdf, or .html for a map")
    parser.add_argument("--trajectory", metavar="ID", help="draw this one")
    parser.add_argument("--colour", metavar="COLUMN", help="default: behaviour, or the segment")
    parser.add_argument("--segment", metavar="COLUMN", help="of segment ids (default: segment_id)")
    parser.add_argument(
        "--atypical",
        action="store_true",
        help="draw the input's most atypical trajectory, as does a --model from `fit`",
    )
    flags.add_method(parser)


def import_plot() -> Any:
    """`fasttraj.plot`, or an error that names its extra."""
    try:
        from fasttraj import plot
    except ImportError as error:
        raise InputError(str(error)) from None
    return plot


def run(args: Namespace) -> None:
    from fasttraj import io

    plot = import_plot()
    ending = Path(args.out).suffix.lower()
    if ending not in (*plot.drawing.FORMATS, _PAGE):
        raise InputError(f"Cannot write {args.out}: end its name in .png, .svg, .pdf or .html.")
    io.refuse_replacing_inputs(args.out, args.inputs)
    keywords = flags.column_keywords(args)
    table = io.read(args.inputs, **keywords)
    is_comparison = {"method", "segment_f1"} <= set(table.column_names)
    detector = _detector(args, table, keywords)
    if ending == _PAGE and (detector or is_comparison):
        raise InputError("Only segments make a web page. End the name in .png, .svg or .pdf.")
    if detector:
        plot.atypical(detector, table, trajectory=args.trajectory, **keywords).save(args.out)
    elif is_comparison:
        plot.comparison(table).save(args.out)
    else:
        segmented, segment = _segmented(args, table, keywords)
        keywords |= {"trajectory": args.trajectory, "colour": args.colour, "segment": segment}
        if ending == _PAGE:
            plot.save_map(segmented, args.out, **keywords)
        else:
            plot.segments(segmented, **keywords).save(args.out)
    console.result(args, f"Wrote {args.out}", {"out": args.out})


def _detector(args: Namespace, table: Any, keywords: dict[str, Any]) -> Any:
    """The one in --model, or with --atypical one fitted on the table; otherwise None."""
    from fasttraj.api.loading import load
    from fasttraj.atypical import AtypicalDetector

    if args.model is None and args.atypical:
        return AtypicalDetector(**flags.method_options(args)).fit(
            table, threads=args.threads, **keywords
        )
    if args.model and isinstance(saved := load(args.model), AtypicalDetector):
        return saved.replace(**flags.method_options(args))
    if args.atypical:
        raise InputError(f"{args.model} is a method. Use it without --atypical.")
    return None


def _segmented(args: Namespace, table: Any, keywords: dict[str, Any]) -> tuple[Any, str]:
    """The table with segments, and their column."""
    from fasttraj.api.segmentation import SEGMENT_ID, segment

    if args.segment is None and SEGMENT_ID not in table.column_names:
        method = flags.method(args)
        return segment(table, method, details=True, threads=args.threads, **keywords), SEGMENT_ID
    if flags.has_method(args):
        raise InputError("The input has its segments already. Leave out the method's flags.")
    return table, args.segment or SEGMENT_ID
