"""A delimited text file as blocks of rows, with every cell as written."""

import codecs
import csv
import functools
import io
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fasttraj.errors import InputError, advice
from fasttraj.io.sources import File, blaming, opened
from fasttraj.io.text.layout import find_layout, split_rows
from fasttraj.tables.arrays import from_strings, has_byte, matches

BLOCK_BYTES = 1 << 21
_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 200
_MOST_LINES_IN_A_CELL = 1000


class TextFile:
    def __init__(self, file: File, encoding: str, wanted: Collection[str]) -> None:
        self.file, self._encoding = file, encoding
        with self._opened() as stream:
            sample = codecs.getincrementaldecoder("utf-8")().decode(stream.read(_SAMPLE_BYTES))
            if "\0" in sample[:8]:
                raise UnicodeError
            text = io.StringIO(sample.removeprefix("\ufeff"), newline="")
            lines = [line for line, _ in zip(text, range(_SAMPLE_LINES), strict=False)]
            layout = find_layout(lines, wanted)
            if layout is None:
                raise InputError("it is empty, or holds no rows of delimited text.")
        self.layout, self.names = layout, layout.names
        above = sample.startswith("\ufeff") + sum(map(len, lines[: layout.lines_above]))
        self._bytes_above = len(sample[:above].encode())

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        with blaming(self.file):
            try:
                yield
            except UnicodeError:
                raise InputError(
                    f"it is not {self._encoding} text. ",
                    advice(
                        "If it is text, name its encoding, such as {encoding} ", encoding="cp1252"
                    ),
                    advice("or {encoding}.", encoding="utf-16"),
                ) from None

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with self._blamed(), opened(self.file) as stream:
            if self._encoding != "utf-8":
                recoded = pa.transcoding_input_stream(
                    pa.PythonFile(stream, "r"), self._encoding, "utf-8"
                )
                stream = io.BufferedReader(recoded)
            yield stream

    def blocks(self) -> Iterator[bytes]:
        """Runs of whole rows, which threads can parse apart."""
        with self._opened() as stream:
            stream.read(self._bytes_above)
            while block := stream.read(BLOCK_BYTES):
                pieces = [block, stream.readline()]
                quotes = sum(piece.count(b'"') for piece in pieces if b'"' in piece)
                while quotes % 2 and len(pieces) < _MOST_LINES_IN_A_CELL:
                    pieces.append(stream.readline())
                    quotes += pieces[-1].count(b'"')
                yield b"".join(pieces)

    def parse(self, block: bytes, names: Collection[str] | None = None) -> pa.Table:
        """The block's rows as text, with null for an empty cell; only in `names`, if given."""
        types = dict.fromkeys(names or self.names, pa.string())
        table = self.parse_as(block, types)
        if table is None:
            with self._blamed():
                table = self._split(self._tidied(block), types)
        return table

    def parse_as(self, block: bytes, types: Mapping[str, pa.DataType]) -> pa.Table | None:
        """The block's rows in these types, if it is clean enough for Arrow to take as it is."""
        with self._blamed(), suppress(pa.ArrowInvalid):
            return None if self.layout.padded else self._split(block, types)
        return None

    def _split(self, block: bytes, types: Mapping[str, pa.DataType]) -> pa.Table:
        has_quotes = b'"' in block
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block or b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=self.names, use_threads=False, block_size=len(block) + 2
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.separator, newlines_in_values=has_quotes
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        if has_quotes:
            self._refuse_swallowed_rows(table)
        return self._without_filler(table)

    def _tidied(self, block: bytes) -> bytes:
        """The block without the padding, blank lines and comments that Arrow does not take."""
        separator, tidy = self.layout.separator, io.StringIO()
        writer = csv.writer(tidy, delimiter=separator)
        lines = io.StringIO(block.decode(), newline="")
        try:
            for cells in split_rows(lines, separator, self.layout.padded):
                if len(cells) == len(self.names):
                    writer.writerow(cells)
                elif "".join(cells).strip() and not cells[0].startswith("#"):
                    raise InputError(
                        f"the row {separator.join(cells)[:200]!r} "
                        f"has {len(cells)} values, but the table has {len(self.names)} columns, "
                        f"separated by {separator!r}. Mend or remove the row; a value that "
                        "holds the separator needs quotes.",
                    )
        except csv.Error as error:
            raise InputError(f"a row is malformed ({error}). Look for an unclosed quote.") from None
        return tidy.getvalue().encode()

    def _refuse_swallowed_rows(self, table: pa.Table) -> None:
        """A quote that is never closed makes one cell of the rows after it."""
        separator = re.escape(self.layout.separator)
        cell = rf"[^\r\n{separator}]*"
        row = rf"[\r\n]({cell}{separator}){{{min(len(self.names) - 1, 500)}}}"
        for column in table.columns:
            if column.type == pa.string() and has_byte(column, "\r\n"):
                for value in column.filter(matches(column, row)).to_pylist():
                    if re.search(rf"\d{separator}[-+]?\d", value):
                        raise InputError(
                            f"the quote before {value[:80]!r} takes in the rows after it. "
                            "Close or remove it."
                        )

    def _without_filler(self, table: pa.Table) -> pa.Table:
        """Without rows of bare separators, and the headers of files that were joined together."""
        if all(column.null_count for column in table.columns):
            table = table.filter(functools.reduce(pc.or_, map(pc.is_valid, table.columns)))
        header = dict(zip(self.names, self.layout.header, strict=False))
        header = {name: header[name] for name in table.column_names if header.get(name)}
        if any(table[name].type != pa.string() for name in header):
            return table
        # The first name may have come with a byte-order mark.
        tests = (
            pc.is_in(table[name], value_set=from_strings([header[name]]))
            for name in list(header)[1:] or header
        )
        if header and pc.any(first := next(tests)).as_py():
            table = table.filter(pc.invert(functools.reduce(pc.and_, tests, first)))
        return table
