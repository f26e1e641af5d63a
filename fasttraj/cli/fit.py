"""Learn what typical trajectories look like.

examples:
  fasttraj fit typical.parquet -o typical.json
  fasttraj fit trips.csv --id trip_id --set score=off_route -o routes.json
  fasttraj classify unknown.parquet --model typical.json -o verdicts.csv

The options are alpha, neighbours, score, degree, samples, features and rule.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fasttraj.cli import console, flags
from fasttraj.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_input(parser, "TYPICAL")
    parser.add_argument("-o", "--out", required=True, metavar="MODEL", help="the detector's file")
    group = parser.add_argument_group("detector")
    group.add_argument("--alpha", type=float, help="the share of false alarms (default: 0.05)")
    flags.add_options(parser, "any other option of the detector")


def run(args: Namespace) -> None:
    from fasttraj import io
    from fasttraj.atypical import AtypicalDetector

    options = flags.options(args) | ({} if args.alpha is None else {"alpha": args.alpha})
    detector, keywords = AtypicalDetector(**options), flags.column_keywords(args)
    refuse_replacing_an_input(args.out, args.inputs)
    detector.fit(io.read(args.inputs, **keywords), threads=args.threads, **keywords)
    detector.save(args.out)
    count, distinct = len(detector.fitted.ids), len(detector.fitted.calibration)
    rate = detector.false_alarm_rate
    console.result(
        args,
        f"Typical trajectories: {count:,} ({distinct:,} distinct)"
        + ("" if rate is None else f"; expected false alarms: {rate:.1%}"),
        {"trajectories": count, "distinct": distinct, "false_alarm_rate": rate},
    )


def refuse_replacing_an_input(out: str, inputs: list[str]) -> None:
    from fasttraj.io import input_files

    target = Path(out).expanduser()
    if target.exists() and any(map(target.samefile, input_files(inputs))):
        raise InputError(f"{out} is also an input. Choose another name for the output.")
