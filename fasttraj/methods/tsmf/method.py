from dataclasses import dataclass

from fasttraj.methods.gap import Gap
from fasttraj.options import Duration, duration, either, option


@dataclass(frozen=True, kw_only=True)
class TSMF(Gap):
    name = "tsmf"
    min_duration: Duration = option("auto", either(duration, "auto"), "The shortest segment.")
