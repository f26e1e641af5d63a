"""Find where each trajectory stays.

examples:
  fasttraj stops tracks.csv -o stops.geojson
  fasttraj stops vans.parquet -o stops.csv --radius-m 75 --min-duration 3min --trips trips.csv
  fasttraj stops 'ais/*.parquet' -o calls.parquet --places ports.geojson --only-at-places

The input may be larger than memory, and its rows may be in any order.
"""

from argparse import ArgumentParser, Namespace

from fasttraj.cli import flags
from fasttraj.cli.segment import add_limits, job_keywords, show


def add_arguments(parser: ArgumentParser) -> None:
    add_shared(parser, "stop", "trip")


def run(args: Namespace) -> None:
    write(args, stops=args.out, trips=args.trips)


def add_shared(parser: ArgumentParser, main: str, other: str) -> None:
    """The flags of `stops` and `trips`, which differ only in the table that `--out` gets."""
    flags.add_input(parser)
    parser.add_argument("-o", "--out", required=True, help=f"a row for each {main}")
    parser.add_argument(f"--{other}s", metavar="FILE", help=f"also write a row for each {other}")
    parser.add_argument(
        "--points", metavar="FILE", help="also write the input's rows, with stop_id and trip_id"
    )
    parser.add_argument(
        "--prefix", default="", metavar="TEXT", help="goes before the names of the new id columns"
    )
    group = parser.add_argument_group("what counts as a stop")
    for flag, metavar, help in (
        ("--radius-m", "METRES", "how near the fixes of a stay keep (default: 200)"),
        ("--min-duration", "TIME", "the shortest stop (default: 20min)"),
        ("--max-gap", "TIME", "longer steps are unobserved; 'auto' or 'none'"),
    ):
        group.add_argument(flag, type=flags.value, default="auto", metavar=metavar, help=help)
    group.add_argument("--places", metavar="FILE", help="points with a radius_m, or polygons")
    group.add_argument(
        "--only-at-places", action="store_true", help="stops elsewhere are part of a trip"
    )
    add_limits(parser)


def write(args: Namespace, *, stops: str | None, trips: str | None) -> None:
    from fasttraj.pipeline import trip_files

    names = "points", "radius_m", "min_duration", "max_gap", "places", "only_at_places", "prefix"
    options = {name: getattr(args, name) for name in names}
    with job_keywords(args) as keywords:
        report = trip_files(args.inputs, stops=stops, trips=trips, **options, **keywords)
    headline = f"Stops: {report.stops:,}; trips: {report.trips:,}"
    show(args, report, headline, stops=report.stops, trips=report.trips)
