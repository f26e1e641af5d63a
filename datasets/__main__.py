"""Download and prepare the TS-MF paper's data. Then set FASTTRAJ_DATA to the folder."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from datasets.fetch import CATALOGUE, DOWNLOADS, fetch
from fasttraj.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m datasets", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the data")
    parser.add_argument("--only", choices=DOWNLOADS, nargs="+", default=DOWNLOADS)
    parser.add_argument(
        "--source",
        default=CATALOGUE["source"],
        help="a mirror or a local copy of TrajSeg's Trajlib2/databases folder",
    )
    args = parser.parse_args(argv)
    try:
        for name in args.only:
            entry = DOWNLOADS[name]
            print(fetch(name, entry, args.folder, args.source))
            print(f"  Credit: {entry['credit']}\n  Licence: {entry['licence']}")
    except (InputError, OSError) as error:
        print(f"datasets: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
