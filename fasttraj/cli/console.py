"""What commands print: results on standard output, everything else on standard error."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


def result(args: Namespace, text: str, data: Any) -> None:
    """A command's result: `text`, or `data` with --json."""
    if args.json:
        print(json.dumps(data, default=str))
    elif not args.quiet:
        print(text)


def note(args: Namespace, text: str) -> None:
    if not args.quiet:
        print(text, file=sys.stderr)


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Rows as aligned text."""

    def show(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
        return "" if value is None else str(value)

    lines = [list(rows[0]), *([show(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.rjust if isinstance(v, int | float) else str.ljust for v in rows[0].values()]
    return "\n".join(
        "  ".join(pad(*cell) for pad, *cell in zip(pads, line, widths, strict=True)).rstrip()
        for line in lines
    )


@contextmanager
def progress(args: Namespace, what: str) -> Iterator[Callable[[int, int | None], None]]:
    """A callback (done, total or None) that draws a bar on a terminal."""
    yield lambda done, total: None
