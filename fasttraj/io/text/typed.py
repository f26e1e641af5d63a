"""Reading text files in the types that their values call for.

A first pass settles the types. An input that fits in memory is parsed once, and a larger one again
when its rows are wanted. A caller that can start again may skip most of that pass: the first rows
then settle the types, and the rest are checked as they are read.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from fasttraj.errors import InputError
from fasttraj.io.parts import Part, aligned_names, map_ahead
from fasttraj.io.sources import blaming
from fasttraj.io.text.column_types import COORDINATES, ColumnTypes, Evidence, unexamined
from fasttraj.io.text.delimited import TextFile
from fasttraj.tables.coordinates import read_coordinates
from fasttraj.tables.frames import Frame
from fasttraj.tables.notation import NOTATION_KEY, read_as, type_of

Block = tuple[TextFile, bytes]


class TypesChange(Exception):
    """A later row of a provisional scan does not fit the types that the first rows settled."""


class TypedText:
    """A text file whose types are settled, and whose rows are parsed when they are wanted."""

    def __init__(self, text: TextFile, types: ColumnTypes, notations: Mapping[str, str]) -> None:
        self._text, self._types = text, types
        self._notations = {name: notations[name] for name in text.names}
        self._is_clean = True

    def as_values(self) -> Part:
        schema = pa.schema((name, type_of(each)) for name, each in self._notations.items())
        return Part(self._text.file, schema, partial(self._tables, schema))

    def as_written(self) -> Part:
        """Columns of text, which name their notation in their metadata."""
        schema = pa.schema(
            pa.field(name, pa.string(), metadata={NOTATION_KEY: each})
            for name, each in self._notations.items()
        )
        return Part(self._text.file, schema, partial(self._tables, schema))

    def _tables(self, schema: pa.Schema) -> Iterator[pa.Table]:
        return map_ahead(partial(self._table, schema), self._blocks())

    def _blocks(self) -> Iterator[Any]:
        return self._text.blocks()

    def _parsed(self, block: Any, kinds: Mapping[str, pa.DataType]) -> pa.Table:
        """Arrow's own conversion is quicker, but fails on all that is unusual. Then it is text."""
        table = self._text.parse_as(block, kinds) if self._is_clean else None
        self._is_clean = table is not None
        return self._text.parse(block) if table is None else table

    def _table(self, schema: pa.Schema, block: Any) -> pa.Table:
        table = self._parsed(block, dict(zip(schema.names, schema.types, strict=True)))
        columns = [
            read_as(column, self._notations[field.name], field.name)
            if column.type == pa.string() and not field.metadata
            else column
            for field, column in zip(schema, table.columns, strict=True)
        ]
        return self._signed(pa.Table.from_arrays(columns, schema=schema))

    def _signed(self, table: pa.Table) -> pa.Table:
        """With the degrees negative where a column of hemispheres says so."""
        floats = {field.name for field in table.schema if field.type == pa.float64()}
        named = {role: name for name, role in self._types.roles.items() if name in floats}
        if "lon" in named and "lat" in named:
            names = named["lon"], named["lat"]
            for name, degrees in zip(
                names, read_coordinates(Frame(table), *names, True), strict=True
            ):
                table = table.set_column(table.schema.get_field_index(name), name, degrees)
        return table


class _KeptText(TypedText):
    """One whose rows were kept from the first pass, to be read once."""

    def __init__(self, kept: list[pa.Table], *settled: Any) -> None:
        super().__init__(*settled)
        self._kept = kept

    def _blocks(self) -> Iterator[pa.Table]:
        while self._kept:
            yield self._kept.pop(0)  # each is freed once it has been typed

    def _parsed(self, block: pa.Table, kinds: Mapping[str, pa.DataType]) -> pa.Table:
        return block


class _ProvisionalText(TypedText):
    """One whose types come from the first rows only."""

    def _parsed(self, block: bytes, kinds: Mapping[str, pa.DataType]) -> pa.Table:
        # Arrow refuses a position or an ISO time that does not fit, but would take 007 for 7.
        strict = {
            name: kind
            for name, kind in kinds.items()
            if self._types.roles.get(name) in COORDINATES or pa.types.is_timestamp(kind)
        }
        table = super()._parsed(block, dict.fromkeys(kinds, pa.string()) | strict)
        with suppress(InputError):
            if self._types.given(self._types.examine(table)) == self._types:
                return table
        raise TypesChange


def typed_texts(
    texts: Sequence[TextFile], given: Mapping[str, Any], keep_bytes: float, provisional: bool
) -> list[TypedText]:
    """Up to `keep_bytes` of text stay in memory after the first pass."""
    for text, names in zip(texts, aligned_names([text.names for text in texts]), strict=True):
        text.names = names
    first = _FirstPass(texts, given)
    if (kept := first.keep_up_to(keep_bytes)) is not None:
        notations = first.types.notations()
        return [_KeptText(kept[text], text, first.types, notations) for text in texts]
    if provisional:
        with suppress(InputError):  # later rows may settle what is in doubt
            notations = first.types.notations()
            return [_ProvisionalText(text, first.types, notations) for text in texts]
    first.examine_all()
    notations = first.types.notations()
    return [TypedText(text, first.types, notations) for text in texts]


class _FirstPass:
    """Gathers evidence in `types`. Threads skip the columns that are known to be text by then."""

    def __init__(self, texts: Sequence[TextFile], given: Mapping[str, Any]) -> None:
        self._texts = texts
        samples = (text.parse(block) for text, block in self._blocks())
        self.types = unexamined(
            (name for text in texts for name in text.names),
            next(filter(len, samples), None) or texts[0].parse(b""),
            given,
            semicolons=all(text.layout.separator == ";" for text in texts),
        )

    def keep_up_to(self, size: float) -> dict[TextFile, list[pa.Table]] | None:
        """Examine rows and keep them. Stops with None when they outgrow `size` bytes."""
        kept: dict[TextFile, list[pa.Table]] = {text: [] for text in self._texts}
        for text, table, evidence in map_ahead(self._parse_and_examine, self._blocks()):
            self.types = self.types.given(evidence)
            kept[text].append(table)
            if (size := size - table.nbytes) < 0:
                return None
        return kept

    def examine_all(self) -> None:
        for evidence in map_ahead(self._examine_open_columns, self._blocks()):
            self.types = self.types.given(evidence)

    def _blocks(self) -> Iterator[Block]:
        return ((text, block) for text in self._texts for block in text.blocks())

    def _parse_and_examine(self, task: Block) -> tuple[TextFile, pa.Table, dict[str, Evidence]]:
        text, block = task
        table = text.parse(block)
        with blaming(text.file):
            return text, table, self.types.examine(table)

    def _examine_open_columns(self, task: Block) -> dict[str, Evidence]:
        text, block = task
        names = list(filter(self.types.is_open, text.names))
        # Without quotes there is no decimal comma here, which is all that coordinates could show.
        if text.layout.separator == "," and b'"' not in block:
            names = [name for name in names if self.types.roles.get(name) not in COORDINATES]
        with blaming(text.file):
            return self.types.examine(text.parse(block, names)) if names else {}
