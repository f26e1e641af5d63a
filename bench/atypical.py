"""The accuracy tables of docs/atypical.md: python -m bench.atypical

Needs atypical/casia.parquet and atypical/cross.parquet under FASTTRAJ_DATA.
"""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from bench.data import folder, markdown
from fasttraj import AtypicalDetector

HALVES = 20
SETTINGS = {
    "default": {},
    "neighbours=3": {"neighbours": 3},
    "score='off_route'": {"score": "off_route"},
    "features='published'": {"features": "published"},
    **{
        f"published, rule={rule!r}": {"features": "published", "rule": rule}
        for rule in ("two_nearest", "nearest_pair", "closest_pair")
    },
}


def scene(name):
    """A scene's typical tracks, their routes, and its atypical tracks."""
    if not (data := folder()):
        raise SystemExit("Set FASTTRAJ_DATA to a folder with atypical/casia.parquet.")
    points = pq.read_table(data / "atypical" / f"{name}.parquet").to_pandas()
    tracks = [track for _, track in points.sort_values("step").groupby("trajectory_id")]
    typical = [track for track in tracks if not track.atypical.iloc[0]]
    return (
        [track[["x", "y"]].to_numpy() for track in typical],
        np.array([track.route.iloc[0] for track in typical]),
        [track[["x", "y"]].to_numpy() for track in tracks if track.atypical.iloc[0]],
    )


def table(tracks):
    x, y = np.concatenate(tracks).T.copy()
    ids = np.arange(len(tracks)).repeat([len(track) for track in tracks])
    return pa.table({"id": ids, "x": x, "y": y})


def judge(detector, tracks):
    verdicts = detector.classify(table(tracks))
    return verdicts["distance"].to_numpy(), verdicts["atypical"].to_numpy()


def auc(typical, atypical):
    return roc_auc_score([0] * len(typical) + [1] * len(atypical), np.append(typical, atypical))


def halves(tracks, random):
    order = random.permutation(len(tracks))
    return ([tracks[at] for at in half] for half in np.array_split(order, 2))


def swerved(track, random, pixels=15):
    """With a smooth bump to one side, over a fifth of the length."""
    along = np.append(0, np.linalg.norm(np.diff(track, axis=0), axis=1).cumsum())
    along, start = along / along[-1], random.uniform(0.1, 0.7)
    dx, dy = (np.diff(np.interp([start, start + 0.2], along, axis))[0] for axis in track.T)
    side = np.array([-dy, dx]) / np.hypot(dx, dy) * random.choice([-pixels, pixels])
    return track + np.sin(np.pi * np.clip((along - start) / 0.2, 0, 1))[:, None] ** 2 * side


def spiked(track, random, pixels=100):
    track = track.copy()
    track[random.integers(len(track))] += pixels * np.sin(
        random.uniform(0, 7) + np.array([0, np.pi / 2])
    )
    return track


def jittered(tracks, random, pixels, copies=1):
    return tracks + [track + random.normal(0, pixels, track.shape) for track in tracks * copies]


def labelled_scores(random, options, casia, cross):
    (typical, _, atypical), (crossing, routes, _) = casia, cross
    train, test = halves(typical, random)
    detector = AtypicalDetector(**options).fit(table(train))
    (usual, false_alarms), (odd, found) = judge(detector, test), judge(detector, atypical)
    swerves, swerves_found = judge(detector, [swerved(track, random) for track in test])
    yield "casia AUC", auc(usual, odd)
    yield "found", found.mean()
    yield "false alarms", false_alarms.mean()
    yield "reversed found", judge(detector, [track[::-1] for track in test])[1].mean()
    yield "swerve AUC", auc(usual, swerves)
    yield "swerve found", swerves_found.mean()

    held_out = np.isin(routes, random.choice(np.unique(routes), 2, replace=False))
    train, test = halves([crossing[at] for at in np.flatnonzero(~held_out)], random)
    detector = AtypicalDetector(**options).fit(table(train))
    usual, false_alarms = judge(detector, test)
    unseen = judge(detector, [crossing[at] for at in np.flatnonzero(held_out)])[0]
    yield "cross AUC", auc(usual, unseen)
    yield "cross false alarms", false_alarms.mean()


def dirty_scores(random, typical, atypical):
    train, test = halves(typical, random)
    cases = {
        "clean": (train, test),
        "each track twice": (train * 2, test),
        "a copy with 0.05 px of jitter": (jittered(train, random, 0.05), test),
        "a copy with 0.5 px of jitter": (jittered(train, random, 0.5), test),
        "five copies with 0.05 px of jitter": (jittered(train, random, 0.05, 5), test),
        "a 100 px spike in each unknown track": (train, [spiked(track, random) for track in test]),
    }
    for case, (fitted, unknown) in cases.items():
        detector = AtypicalDetector().fit(table(fitted))
        yield case, (judge(detector, unknown)[1].mean(), judge(detector, atypical)[1].mean())


def means(scores, *arguments):
    """Of what `scores` yields for each of the same random halves."""
    values = defaultdict(list)
    for seed in range(HALVES):
        for name, value in scores(np.random.default_rng(seed), *arguments):
            values[name].append(value)
    return {name: np.mean(each, axis=0) for name, each in values.items()}


def show(header, rows):
    def shown(values):
        pairs = zip(header, values, strict=True)
        return {name: format(value, ".3f" if "AUC" in name else ".1%") for name, value in pairs}

    print(markdown([{"": name} | shown(values) for name, values in rows.items()]), end="\n\n")


def main():
    casia, cross = scene("casia"), scene("cross")
    rows = {name: means(labelled_scores, each, casia, cross) for name, each in SETTINGS.items()}
    show(list(rows["default"]), {name: row.values() for name, row in rows.items()})
    show(["false alarms", "found"], means(dirty_scores, casia[0], casia[2]))


if __name__ == "__main__":
    main()
