"""The table of `compare` as a bar chart."""

from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from fasttraj.errors import InputError
from fasttraj.plot.drawing import AS_WRITTEN, Picture, label, new_picture, tidy
from fasttraj.plot.lines import PALETTE, texts
from fasttraj.tables.arrays import floats, require_numbers
from fasttraj.tables.frames import as_frame

_SPEED = "points_per_s"
_PANELS = {
    "segment_f1": "Segment F1",
    "harmonic_mean": "Purity and coverage\n(harmonic mean)",
    "covering": "Covering",
    _SPEED: "Points a second",
}
_MOST_METHODS = 100


def comparison(table: Any) -> Picture:
    """Each method's scores and speed, from the table that `compare` returns."""
    frame = as_frame(table)
    names = texts(frame.column("method"), np.arange(len(frame)))
    if not 0 < len(names) <= _MOST_METHODS:
        raise InputError(f"The chart takes 1 to {_MOST_METHODS} methods, not {len(names):,}.")
    picture, rows = new_picture(11, 1.3 + 0.34 * len(names)), np.arange(len(names))
    panels = picture.subplots(1, len(_PANELS), sharey=True)
    for axes, (column, title), colour in zip(panels, _PANELS.items(), PALETTE, strict=False):
        values = floats(require_numbers(frame.column(column), column))
        known = values > 0 if column == _SPEED else values >= 0
        bars = axes.barh(rows[known], values[known], 0.65, color=colour)
        if column != _SPEED:
            axes.set(xlim=(0, 1.15), xticks=[0, 0.5, 1])
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.bar_label(bars, fmt=lambda score: f"{100 * score:.1f}", padding=3)
        elif known.any():
            axes.set(xscale="log", xlim=(values[known].min() / 10, values[known].max() * 10))
            axes.xaxis.set(major_formatter=EngFormatter(), minor_formatter=NullFormatter())
            axes.bar_label(bars, fmt=EngFormatter(places=1), padding=3)
        tidy(axes)
        axes.yaxis.grid(False)
        axes.set_title(title, loc="left", fontsize="medium")
    panels[0].set_yticks(rows, list(map(label, names)), **AS_WRITTEN)
    panels[0].invert_yaxis()
    return picture
