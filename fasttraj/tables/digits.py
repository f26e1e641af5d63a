"""Dates and clocks written as bare digits, such as 20240301000010, 235730 or 0600."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice
from fasttraj.tables.arrays import floats, from_numpy, to_numpy
from fasttraj.tables.dates import day_number

CLOCKS = ("hhmmss", "hhmm")
STAMPS = (
    "yyyymmddhhmmssfff", "yyyymmddhhmmss", "yyyymmddhhmm", "yymmddhhmmss", "yyyymmddhh", "yyyymmdd",
)  # fmt: skip
PATTERNS = CLOCKS + STAMPS

_US_PER_DAY = 86_400 * 10**6
_YEARS = range(1800, 2100)
_NO_DAY = np.iinfo(np.int32).min


class _Reading(NamedTuple):
    microseconds: NDArray[np.int64]
    """Since 1970, or for a clock since midnight."""
    present: NDArray[np.bool_]
    wrong: NDArray[np.bool_]


def fitting(numbers: pa.ChunkedArray, patterns: tuple[str, ...]) -> list[str]:
    """Those of `patterns` in which every number is a real time; none if there are no numbers."""
    readings = {pattern: _read(numbers, pattern) for pattern in patterns}
    return [p for p, each in readings.items() if each.present.any() and not each.wrong.any()]


def read_digits(numbers: pa.ChunkedArray, pattern: str, name: str) -> pa.ChunkedArray:
    """Timestamps, or for a clock the time after midnight."""
    microseconds, present, wrong = _read(numbers, pattern)
    if wrong.any():
        raise InputError(
            f"Column {name!r} has {numbers[int(wrong.argmax())]}, which is not a time written as "
            f"{pattern}. ",
            advice("Mend it, or give another {time_unit}."),
        )
    kind = pa.duration("us") if pattern in CLOCKS else pa.timestamp("us")
    return pa.chunked_array([from_numpy(microseconds, present).cast(kind)])


def _read(numbers: pa.ChunkedArray, pattern: str) -> _Reading:
    values = floats(numbers)
    present = abs(values) < 1e18
    fraction, whole = np.modf(np.where(present, values, 0))
    if pa.types.is_integer(numbers.type):  # 17 digits do not fit a float
        whole = to_numpy(numbers, pa.int64(), 0)
    clock_digits = len(pattern.rpartition("d")[2])
    date, clock = np.divmod(whole.astype(np.int64), 10**clock_digits)
    clock = clock * 10 ** (9 - clock_digits)  # as hhmmssfff
    hour, minute, millisecond = clock // 10**7, clock // 10**5 % 100, clock % 10**5
    microseconds = ((hour * 60 + minute) * 60_000 + millisecond) * 1000
    microseconds += np.rint(fraction * 1000).astype(np.int64) * 1000
    wrong = (minute >= 60) | (millisecond >= 60_000) | (microseconds > _US_PER_DAY)
    wrong |= (fraction != 0) & (not pattern.endswith("ss"))
    if pattern in CLOCKS:
        wrong |= date != 0
    else:
        day = _days(date, pattern.count("y") + 4)
        microseconds += np.where(day == _NO_DAY, 0, day) * _US_PER_DAY
        wrong |= day == _NO_DAY
    return _Reading(microseconds, present, wrong & present)


def _days(dates: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    def day(date: int) -> int:
        fits = date // 10_000 in (_YEARS if width == 8 else range(1, 100))
        number = day_number(str(date).zfill(width), "ymd") if fits else None
        return _NO_DAY if number is None else number

    encoded = pc.dictionary_encode(from_numpy(dates))  # dates repeat, so each is parsed once
    days = np.array([day(date) for date in encoded.dictionary.to_pylist()], np.int64)
    return days[to_numpy(encoded.indices, pa.int32(), 0)]
