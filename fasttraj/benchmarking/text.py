"""A table of results as aligned text, Markdown or LaTeX."""

import re
from typing import NamedTuple

import pyarrow as pa

_LATEX_WORDS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


class Field(NamedTuple):
    text: str
    is_best: bool = False


Lines = list[list[Field]]
"""The headings, and then a line for each method."""


def lines(table: pa.Table) -> Lines:
    """From `Benchmark.table`."""
    values = table.to_pydict()
    methods, low, high, ranks, speeds = map(
        values.pop, ("method", "low", "high", "mean_rank", "points_per_s")
    )

    def percent(score: float | None) -> str:
        return "" if score is None else f"{100 * score:.1f}"

    def marked(scores: list[float | None]) -> list[Field]:
        best = percent(max(score or 0 for score in scores))
        return [Field(shown, shown == best) for shown in map(percent, scores)]

    intervals = zip(map(percent, low), map(percent, high), strict=True)
    columns = [
        [Field("method"), *map(Field, methods)],
        *([Field(name), *marked(scores)] for name, scores in values.items()),
        [Field("95% interval"), *(Field(a and f"{a} to {b}") for a, b in intervals)],
        [Field("mean rank"), *(Field(f"{rank:.1f}" if rank else "") for rank in ranks)],
        [Field("M points/s"), *(Field(f"{speed / 1e6:.3g}" if speed else "") for speed in speeds)],
    ]
    return [list(line) for line in zip(*columns, strict=True)]


def plain(title: str, lines: Lines) -> str:
    widths = [max(len(field.text) for field in column) for column in zip(*lines, strict=True)]
    pads = [str.ljust] + [str.rjust] * (len(widths) - 1)
    rows = (zip(pads, line, widths, strict=True) for line in lines)
    return "\n".join([title, *("  ".join(pad(f.text, w) for pad, f, w in row) for row in rows)])


def markdown(title: str, lines: Lines) -> str:
    def shown(field: Field) -> str:
        return f"**{field.text}**" if field.is_best else field.text.replace("|", r"\|")

    head, *body = (f"| {' | '.join(map(shown, line))} |" for line in lines)
    return "\n".join([title, "", head, "|---|" + "--:|" * (len(lines[0]) - 1), *body])


def latex(title: str, lines: Lines) -> str:
    def shown(field: Field) -> str:
        text = re.sub(r"[\\~^&%$#_{}]", lambda m: _LATEX_WORDS.get(m[0], rf"\{m[0]}"), field.text)
        return rf"\textbf{{{text}}}" if field.is_best else text

    head, *body = (" & ".join(map(shown, line)) + r" \\" for line in lines)
    start = rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}"
    caption = rf"\caption{{{shown(Field(title))}}}"
    tabular = [start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([r"\begin{table*}", caption, *tabular, r"\end{table*}"])


STYLES = {"plain": plain, "markdown": markdown, "latex": latex}
