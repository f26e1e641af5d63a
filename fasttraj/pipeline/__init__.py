"""Jobs from file to file and over streams, in bounded memory."""

from fasttraj.pipeline.files import (
    ClassifyReport,
    SegmentReport,
    TripReport,
    classify_files,
    segment_files,
    trip_files,
)
from fasttraj.pipeline.streams import segment_batches

__all__ = [
    "ClassifyReport",
    "SegmentReport",
    "TripReport",
    "classify_files",
    "segment_batches",
    "segment_files",
    "trip_files",
]
