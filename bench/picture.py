"""The picture in the README, of generated data: python -m bench.picture"""

from pathlib import Path

import fasttraj as ft
from fasttraj import plot, synthetic

if __name__ == "__main__":
    path = Path("docs/images/segments.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    plot.segments(ft.segment(synthetic.tracks(1, 900, seed=0), details=True)).save(path)
