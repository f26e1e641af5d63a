"""Reading and writing files."""

from fasttraj.io.lines import segment_lines
from fasttraj.io.reading import read, scan
from fasttraj.io.sources import input_files, is_text_file
from fasttraj.io.text.typed import TypesChange
from fasttraj.io.writing import (
    check_outputs,
    open_writer,
    refuse_replacing_inputs,
    wants_lines,
    write,
)

__all__ = [
    "TypesChange",
    "check_outputs",
    "input_files",
    "is_text_file",
    "open_writer",
    "read",
    "refuse_replacing_inputs",
    "scan",
    "segment_lines",
    "wants_lines",
    "write",
]
