"""Jobs from file to file and over streams, in bounded memory."""

from fasttraj.pipeline.files import Report, segment_files

__all__ = ["Report", "segment_files"]
