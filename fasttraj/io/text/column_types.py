"""Giving the columns of text files their types.

A first pass goes through every row of every file, so that a late value cannot be misread and one
order of day and month holds for the whole input. A caller that can start again may skip most of
that pass: the first rows then settle the types, and the rest are checked as they are read.
"""

import codecs
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fasttraj.errors import InputError, advice
from fasttraj.io.parts import Part, aligned_names, map_ahead
from fasttraj.io.sources import File, blaming
from fasttraj.io.text.delimited import TextFile
from fasttraj.tables.arrays import from_numpy, has_byte, head, matches, value_bytes
from fasttraj.tables.columns import find_time, id_names
from fasttraj.tables.dates import TimeForm, WrittenTimes, is_time_of_day
from fasttraj.tables.frames import Frame
from fasttraj.tables.names import ROLES, tiers, usual_names
from fasttraj.tables.notation import (
    ANY,
    GROUPED,
    NOTATION_KEY,
    notations,
    read_as,
    spells_numbers,
    time_notation,
    type_of,
)  # fmt: skip
from fasttraj.tables.times import find_date

_TEXT = frozenset(["text"])
_COORDINATES = ("degrees", "planar")


class TypesChange(Exception):
    """A later row of a provisional scan does not fit the types that the first rows settled."""


@dataclass(frozen=True)
class _Evidence:
    """What some cells of a column allow it to be."""

    notations: frozenset[str] = ANY
    times: TimeForm | None = None

    def __and__(self, other: "_Evidence") -> "_Evidence":
        times = self.times & other.times if self.times and other.times else None
        return _Evidence(self.notations & other.notations, times or self.times or other.times)


def _roles(sample: pa.Table, given: Mapping[str, Any]) -> dict[str, str]:
    """What the columns that will be used are for: "id", "time", "degrees" or "planar"."""
    frame = Frame(sample)
    roles: dict[str, str] = {}

    def named(*keywords: str) -> list[str]:
        return [
            n
            for k in keywords
            for n in (id_names(given[k]) if given.get(k) else usual_names(frame.names, k))
        ]

    for tier in [*tiers(tuple(frame.names), "id"), named("id")]:
        roles |= dict.fromkeys(tier, "id")
    roles |= dict.fromkeys(named("lon", "lat"), "degrees")
    if given.get("x") or given.get("y") or not named("lon", "lat"):
        roles |= dict.fromkeys(named("x", "y"), "planar")
    with suppress(InputError):  # whoever uses the table can still name the column
        if time := find_time(frame, given):
            if date := find_date(frame, time, given):
                roles[date] = "time"
            elif not is_time_of_day(frame.column(time)):
                roles[time] = "time"
    return roles


def _evidence(text: pa.ChunkedArray, name: str, role: str | None) -> _Evidence:
    if role in _COORDINATES:
        # Coordinates have to be numbers, so a later value that is not one fails when it is read.
        found = notations(text if has_byte(text, ",") else head(text)) - {"int", "bool"}
        return _Evidence(found | {"comma", GROUPED} if "float" in found else found)
    if role == "time" and not spells_numbers(text):
        return _Evidence(times=WrittenTimes(text, name).form)
    found = notations(text)
    if found in (ANY, _TEXT) or role == "time":
        return _Evidence(found)
    if role == "id":
        found &= {"int", "text"}
    return _Evidence(found - _lossy_notations(text, found))


def _lossy_notations(text: pa.ChunkedArray, found: frozenset[str]) -> frozenset[str]:
    """Those that would spoil a code: by dropping the zeros of 007, or the end of a long number."""
    if not found & {"int", "float", "comma"}:
        return frozenset()
    offsets, data = value_bytes(text.combine_chunks())
    sizes, first = np.diff(offsets), data.take(offsets[:-1], mode="clip")
    # Padding and signs come before the digit 0 in ASCII.
    suspects = text.filter(from_numpy((sizes > 15) | ((sizes > 1) & (first <= ord("0")))))
    if pc.any(matches(suspects, r"^\s*-?0[0-9xX]")).as_py():
        return ANY - _TEXT
    is_long = pc.any(matches(suspects, r"^\s*-?\d{16,}\s*$")).as_py()
    return frozenset(["float", "comma"] if is_long else [])


def _notation(
    evidence: _Evidence, name: str, role: str | None, order: str | None, decimal_commas: bool
) -> str:
    found = evidence.notations
    if found == ANY and role == "time":
        return time_notation(*(evidence.times or TimeForm()).settle(name, order))
    if found == ANY and role in _COORDINATES:
        return "float"
    if found == ANY or (evidence.times and evidence.times.zoned):
        found = _TEXT
    if GROUPED in found and not decimal_commas and role != "degrees":
        found -= {"comma"}
    fallback = "name" if role == "id" else "text"
    return next((each for each in ("int", "bool", "float", "comma") if each in found), fallback)


def _encoding(given: Mapping[str, Any]) -> str:
    try:
        encoding = given.get("encoding") or "utf-8"
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"There is no encoding {encoding!r}. ", advice("Try {encoding}.", encoding="cp1252")
        ) from None


def text_parts(
    files: Sequence[File],
    given: Mapping[str, Any],
    verbatim: bool,
    keep_bytes: float,
    provisional: bool,
) -> list[Part]:
    """Text of up to `keep_bytes` stays in memory after the first pass; more is read twice."""
    wanted = [given[role] for role in ROLES if given.get(role)]
    texts = [TextFile(file, _encoding(given), wanted) for file in files]
    for text, names in zip(texts, aligned_names([text.names for text in texts]), strict=True):
        text.names = names
    blocks = ((text, block) for text in texts for block in text.blocks())
    samples = (text.parse(block) for text in texts for block in text.blocks())
    roles = _roles(next(filter(len, samples), None) or texts[0].parse(b""), given)

    evidence = {name: _Evidence() for text in texts for name in text.names}
    kept: dict[TextFile, list[pa.Table]] = {text: [] for text in texts}

    def examine(task: tuple[TextFile, bytes]) -> tuple[TextFile, pa.Table, dict[str, _Evidence]]:
        text, block = task
        names = [name for name in text.names if evidence[name].notations != _TEXT]
        # Without quotes there is no decimal comma here, which is all that coordinates could show.
        if keep_bytes < 0 and text.layout.separator == "," and b'"' not in block:
            names = [name for name in names if roles.get(name) not in _COORDINATES]
        table = text.parse(block, names if keep_bytes < 0 else None)
        with blaming(text.file):
            return text, table, {n: _evidence(table[n], n, roles.get(n)) for n in names}

    def check(table: pa.Table) -> None:
        for name, column in zip(table.column_names, table.columns, strict=True):
            known = evidence[name]
            if column.type == pa.string() and known.notations != _TEXT:
                with suppress(InputError):
                    if known & _evidence(column, name, roles.get(name)) == known:
                        continue
                raise TypesChange

    for text, table, found in map_ahead(examine, blocks):
        evidence |= {name: evidence[name] & each for name, each in found.items()}
        keep_bytes -= table.nbytes
        if keep_bytes >= 0:
            kept[text].append(table)
            continue
        kept.clear()
        if provisional:
            with suppress(InputError):  # later rows may settle what is in doubt
                chosen = _choose(texts, evidence, roles, given)
                return [_part(text, chosen, verbatim, None, (check, roles)) for text in texts]
    chosen = _choose(texts, evidence, roles, given)
    return [_part(text, chosen, verbatim, kept.get(text)) for text in texts]


def _choose(
    texts: list[TextFile],
    evidence: dict[str, _Evidence],
    roles: dict[str, str],
    given: Mapping[str, Any],
) -> dict[str, str]:
    """Each column's notation."""
    commas = all(text.layout.separator == ";" for text in texts) or any(
        each.notations == {"comma", "text"} for each in evidence.values()
    )
    chosen = {
        name: _notation(each, name, roles.get(name), given.get("date_order"), commas)
        for name, each in evidence.items()
    }
    used = {(role, chosen.get(name)): name for name, role in roles.items()}
    if ("time", "float") in used and used.keys() & {("planar", "comma"), ("degrees", "comma")}:
        raise InputError(
            f"Column {used['time', 'float']!r} has points in its numbers, but the coordinates have "
            "decimal commas, so the points may separate thousands. Write all numbers one way."
        )
    return chosen


def _part(
    text: TextFile,
    chosen: dict[str, str],
    verbatim: bool,
    kept: list[pa.Table] | None,
    provisional: tuple[Callable[[pa.Table], None], dict[str, str]] | None = None,
) -> Part:
    schema = pa.schema(
        pa.field(name, pa.string(), metadata={NOTATION_KEY: chosen[name]})
        if verbatim
        else pa.field(name, type_of(chosen[name]))
        for name in text.names
    )

    types = dict(zip(schema.names, schema.types, strict=True))
    check, roles = provisional or (None, {})
    if check:
        # Arrow refuses a position or an ISO time that does not fit, but would take 007 for 7.
        strict = [
            n for n in types if roles.get(n) in _COORDINATES or pa.types.is_timestamp(types[n])
        ]
        types = {name: kind if name in strict else pa.string() for name, kind in types.items()}
    is_clean = True  # so far: Arrow's own conversion is quicker, and fails on all that is unusual

    def typed(block: bytes | pa.Table) -> pa.Table:
        nonlocal is_clean
        table: Any = block
        if isinstance(block, bytes):
            table = text.parse_as(block, types) if is_clean else None
            if table is None:
                is_clean, table = False, text.parse(block)
        if check:
            check(table)
        columns = [
            read_as(column, chosen[name], name)
            if column.type == pa.string() and not verbatim
            else column
            for name, column in zip(text.names, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    def blocks() -> Iterator[bytes | pa.Table]:
        nonlocal kept
        tables, kept = kept, None  # each is freed once it has been typed
        if tables is None:
            yield from text.blocks()
        while tables:
            yield tables.pop(0)

    return Part(text.file, schema, lambda: map_ahead(typed, blocks()))
