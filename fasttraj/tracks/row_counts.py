"""Counting unusable rows, and telling the caller."""

import sys
import warnings
from dataclasses import astuple, dataclass

from fasttraj.errors import InputError, UnusableRowsWarning, advice
from fasttraj.tables.columns import Columns

# A few latitudes beyond 90 are bad fixes. Two columns are changed over if they make up the first
# share of the rows, or the second share and more than a handful.
_SWAPPED_SHARES = (0.2, 0.01)
_HANDFUL = 50


@dataclass(frozen=True)
class RowCounts:
    """Rows, by the first reason that makes them unusable. Tallies of parts add up."""

    rows: int = 0
    no_id: int = 0
    no_time: int = 0
    no_position: int = 0
    valid_if_swapped: int = 0
    """Those without a position that would have one with longitude and latitude exchanged."""

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def unusable(self) -> int:
        return self.no_id + self.no_time + self.no_position

    def __str__(self) -> str:
        reasons = {
            "no id": self.no_id,
            "no time": self.no_time,
            "no valid position": self.no_position,
        }
        why = ", ".join(f"{count:,} with {reason}" for reason, count in reasons.items() if count)
        return f"{self.unusable:,} of {self.rows:,} rows unusable" + (f" ({why})" if why else "")

    def check(self, columns: Columns) -> None:
        """Refuse an input whose unusable rows show that it was misread."""
        large, small = (share * self.rows for share in _SWAPPED_SHARES)
        if self.valid_if_swapped >= min(self.rows, max(2, large), max(_HANDFUL, small)) > 0:
            raise InputError(
                f"Latitude {columns.y!r} is beyond 90 degrees in {self.valid_if_swapped:,} rows, "
                "so longitude and latitude look swapped. ",
                advice(
                    "If they are, give {lon} and {lat}; if not, set those latitudes to null.",
                    lon=columns.y,
                    lat=columns.x,
                ),
            )
        if self.unusable == self.rows > 0:
            mend = "Check that these are the right columns"
            if columns.geographic and self.no_position:
                mend += "; name planar coordinates with {x} and {y}"
            raise InputError(f"No row is usable: {self}, using {columns}. ", advice(mend + "."))

    def report(self, columns: Columns) -> None:
        self.check(columns)
        if self.unusable:
            warnings.warn(str(self), UnusableRowsWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fasttraj."):
        frame, level = frame.f_back, level + 1
    return level
