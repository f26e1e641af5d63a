"""Pictures of segments, verdicts and comparisons. Needs the extra: pip install 'fasttraj[plot]'."""

from importlib.util import find_spec

if not (find_spec("matplotlib") and find_spec("bokeh")):
    raise ImportError("Pictures need matplotlib and Bokeh: pip install 'fasttraj[plot]'.")

from fasttraj.plot.chart import comparison
from fasttraj.plot.drawing import Picture
from fasttraj.plot.timeline import segments
from fasttraj.plot.verdict import atypical
from fasttraj.plot.web_map import save_map

__all__ = ["Picture", "atypical", "comparison", "save_map", "segments"]
