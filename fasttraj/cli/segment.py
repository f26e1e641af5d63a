"""Split trajectories into segments of one behaviour.

examples:
  fasttraj segment tracks.csv -o segmented.parquet --summary segments.csv
  fasttraj segment 'ais/*.parquet' -o out.parquet --id mmsi --min-duration 30min
  fasttraj segment tracks.csv -o out.csv --model tuned.json --details
"""

import warnings
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from fasttraj.cli import console, flags
from fasttraj.errors import UnusableRowsWarning


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser)
    parser.add_argument("-o", "--out", required=True, help="the input's rows, with segment_id")
    parser.add_argument("--summary", metavar="FILE", help="also write a row per segment")
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="carry into the summary"
    )
    parser.add_argument("--details", action="store_true", help="add why each segment starts")
    parser.add_argument("--output-column", default="segment_id", metavar="NAME")
    flags.add_method(parser)


def run(args: Namespace) -> None:
    from fasttraj.pipeline import segment_files

    with warnings.catch_warnings(action="ignore", category=UnusableRowsWarning):
        report = segment_files(
            args.inputs,
            args.out,
            flags.method(args),
            summary=args.summary,
            keep=args.keep,
            output=args.output_column,
            details=args.details,
            threads=args.threads,
            **flags.column_keywords(args),
        )
    console.result(
        args,
        f"{report.segments:,} segments in {report.trajectories:,} trajectories, "
        f"using {report.columns}; {report.tally}.",
        asdict(report),
    )
