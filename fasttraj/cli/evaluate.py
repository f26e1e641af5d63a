"""Score segments against labels.

examples:
  fasttraj evaluate segmented.parquet --label mode
  fasttraj evaluate tracks.csv --label mode --truth leg --method spd

An input with no segment_id is segmented first, as is any input if a method is named.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from fasttraj.cli import console, flags
from fasttraj.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser)
    flags.add_labels(parser)
    parser.add_argument("--segment", metavar="COLUMN", help="the segments (default: segment_id)")
    flags.add_method(parser)


def run(args: Namespace) -> None:
    from fasttraj.api.segmentation import SEGMENT_ID, segment_ids
    from fasttraj.io import read
    from fasttraj.tracks.tracks import Tracks
    from fasttraj.tuning.scores import Scores, track_sums

    has_method = flags.has_method(args)
    if has_method and args.segment:
        raise InputError("Give either --segment, to score a column, or a method to run.")
    method, columns = flags.method(args), flags.column_keywords(args)
    tracks = Tracks(read(args.inputs, **columns), columns, args.threads)
    if args.segment or (SEGMENT_ID in tracks.frame.names and not has_method):
        found = tracks.frame.column(args.segment or SEGMENT_ID)
    else:
        found = segment_ids(tracks, method)
    sums = track_sums(tracks, found, label=args.label, truth=args.truth)
    tracks.report()
    scores = asdict(Scores.from_sums(sums))
    console.result(args, console.table([scores]), scores)
