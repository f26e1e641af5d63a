"""Segments as one HTML page that pans, zooms and needs no network."""

from typing import Any, Unpack

import numpy as np

from fasttraj.api.segmentation import SEGMENT_ID
from fasttraj.plot.lines import Floats, Lines, Segmented, broken, texts
from fasttraj.storage.atomic import PathLike, atomic_path
from fasttraj.tables.columns import ColumnKeywords

_MERCATOR_RADIUS_M = 6_378_137.0
_MERCATOR_LATITUDE = 85.05
# Bokeh shows what a formatter returns as text. Each column has one value for each segment.
_LOOK_UP = "return facts.data[format][value]"
_SWITCH_STREETS = """
const tracks = map.renderers.filter((each) => each !== streets)
map.renderers = cb_obj.active ? [streets, ...tracks] : tracks
"""


def save_map(
    segmented: Any,
    path: PathLike,
    *,
    trajectory: object = None,
    colour: str | None = None,
    segment: str = SEGMENT_ID,
    **columns: Unpack[ColumnKeywords],
) -> None:
    """Write an interactive map of what `segment` returns, coloured as by `segments`.

    The page holds its own script and data. It asks OpenStreetMap for a background only once the
    reader ticks the box for it, since those requests tell where the tracks are.

    Args:
        segmented: What `segment` returns.
        path: The HTML file.
        trajectory: The id to draw. By default, all.
        colour: A column to colour by; by default `behaviour` if there is one, or else the segment.
        segment: The column of segment ids.
        **columns: Which columns hold the id, the time and the position.

    Examples:
        >>> import fasttraj.plot
        >>> fasttraj.plot.save_map(ft.segment(synthetic.tracks(2)), "map.html")
    """
    # Bokeh takes half a second to import, which the other pictures should not wait for.
    from bokeh import embed, layouts, models, plotting, resources
    from bokeh.models.annotations.legends import Legend, LegendItem
    from bokeh.models.widgets.inputs import Checkbox

    shown = Segmented(segmented, columns, segment, colour, trajectory)
    geographic = shown.tracks.columns.geographic
    lines = shown.lines.on_globe() if geographic else shown.lines
    # The projection stops short of the poles, where degrees show more.
    mercator = geographic and bool(abs(lines.y).max() <= _MERCATOR_LATITUDE)
    x, y = _to_mercator(lines) if mercator else (lines.x, lines.y)
    scale: Any = "mercator" if mercator else "linear"
    figure = plotting.figure(
        name="map", x_axis_type=scale, y_axis_type=scale, match_aspect=True,
        sizing_mode="stretch_both", tools="pan,wheel_zoom,reset,save", active_scroll="wheel_zoom",
    )  # fmt: skip
    figure.toolbar.logo = None
    if mercator and lines.x.max() > 180:  # Bokeh's ticks stop at the antimeridian
        figure.xaxis.visible = figure.xgrid.visible = False
    controls = []
    if mercator:
        streets = figure.add_tile("OpenStreetMap Mapnik", alpha=0.6, level="image")
        figure.renderers = []
        controls.append(Checkbox(label="Street map (loads from openstreetmap.org)"))
        switch = models.CustomJS(args={"map": figure, "streets": streets}, code=_SWITCH_STREETS)
        controls[0].js_on_change("active", switch)

    piece = (lines.starts.cumsum() - 1).astype(np.int32)
    drawn: dict[str, Any] = {}
    for tint, points in lines.by_colour():
        source = {"x": broken(x, points), "y": broken(y, points), "piece": piece[points]}
        drawn[tint] = figure.line("x", "y", source=source, color=tint, line_width=2.5)
    starts = {"x": x[lines.starts], "y": y[lines.starts], "piece": piece[lines.starts]}
    dots = figure.scatter("x", "y", source=starts, size=5, color="#262626", line_color=None)
    if shown.legend:
        items = [
            LegendItem(label={"value": text}, renderers=[drawn[tint]])
            for tint, text in shown.legend
        ]
        figure.add_layout(Legend(items=items, click_policy="hide"))

    facts = _facts(shown, segment)
    lookup = models.ColumnDataSource({str(n): values for n, values in enumerate(facts.values())})
    hover = models.HoverTool(
        renderers=[*drawn.values(), dots],
        tooltips=[(name, f"@piece{{{n}}}") for n, name in enumerate(facts)],
        formatters={"@piece": models.CustomJSHover(args={"facts": lookup}, code=_LOOK_UP)},
        line_policy="next",
        limit=1,
    )
    figure.add_tools(hover)
    page = layouts.column(*controls, figure, sizing_mode="stretch_both")
    with atomic_path(path) as draft:
        draft.write_text(embed.file_html(page, resources.INLINE, "Segments"), encoding="utf-8")


def _to_mercator(lines: Lines) -> tuple[Floats, Floats]:
    east, north = np.radians(lines.x), np.arcsinh(np.tan(np.radians(lines.y)))
    return east * _MERCATOR_RADIUS_M, north * _MERCATOR_RADIUS_M


def _facts(shown: Segmented, segment: str) -> dict[str, list[str]]:
    """What the pointer shows of each segment."""
    tracks, first_rows = shown.tracks, shown.lines.row[shown.lines.starts]
    names = dict.fromkeys(filter(None, (*tracks.columns.id_names, segment, shown.coloured_by)))
    facts = {name: texts(tracks.frame.column(name), first_rows) for name in names}
    assert tracks.clock is not None
    return facts | {"start": texts(tracks.clock.values, first_rows)}
