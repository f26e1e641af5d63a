"""Find the moves before, between and after stops.

examples:
  fasttraj trips tracks.csv -o trips.geojson --stops stops.geojson
  fasttraj trips 'ais/*.parquet' -o voyages.csv --places ports.csv --only-at-places
  fasttraj trips vans.parquet -o trips.parquet --points points.parquet

The input may be larger than memory, and its rows may be in any order.
"""

from argparse import ArgumentParser, Namespace

from fasttraj.cli.stops import add_shared, write


def add_arguments(parser: ArgumentParser) -> None:
    add_shared(parser, "trip", "stop")


def run(args: Namespace) -> None:
    write(args, stops=args.stops, trips=args.out)
