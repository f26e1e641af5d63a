"""The names that columns usually go by."""

import functools
import re
from collections.abc import Sequence

_OBJECTS = "track|trip|flight|voyage|vehicle|vessel|ship|device|animal|individual|user|taxi|object"
_DEGREES = "(deg|degrees|dd|wgs84)?"
_NOT_AN_END = "(?!.*(start|end|first|last|min|max|origin|dest))"

# Patterns for names without case, punctuation or a unit in brackets, in tiers: a later one counts
# only if no column fits an earlier one.
_TIERS = {
    "id": (
        "traj(ectory)?id|trajectory",
        f"({_OBJECTS}|person|ped|pedestrian|agent)id|tid|uid|mmsi|ssvid|icao24"
        "|individuallocalidentifier",
        "id",
        "taglocalidentifier|tagid",
    ),
    "time": (
        "(gps|utc|unix|fix)?(time|timestamp|datetime)(utc|gmt)?|basedatetime",
        "t|ts|epoch|recordedat|timeofday",
        f"{_NOT_AN_END}.+(timestamp|datetime)",
        "(gps|utc)?date(utc|gmt)?",
    ),
    "date": ("(gps|utc)?date(utc|gmt)?",),
    "lon": (f"(location|gps|pos|position|decimal)?(lon|long|lng|longitude){_DEGREES}",),
    "lat": (f"(location|gps|pos|position|decimal)?(lat|latitude){_DEGREES}",),
    "x": ("(pos|position|utm)?(x|easting)|x(m|pos|coord)",),
    "y": ("(pos|position|utm)?(y|northing)|y(m|pos|coord)",),
}
ROLES = tuple(_TIERS)


def spelling(name: str) -> str:
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())


def usual_names(names: Sequence[str], role: str) -> tuple[str, ...]:
    """Those of `names` that are likeliest to play `role`."""
    return next(iter(tiers(tuple(names), role)), ())


@functools.lru_cache(256)
def tiers(names: tuple[str, ...], role: str) -> tuple[tuple[str, ...], ...]:
    """All of `names` that could play `role`, in groups from the likeliest down."""
    spelt = {name: spelling(name) for name in names}
    groups = (
        tuple(name for name in spelt if re.fullmatch(pattern, spelt[name]))
        for pattern in _TIERS[role]
    )
    return tuple(filter(None, groups))
