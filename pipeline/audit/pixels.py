"""Checks on the images: duplicates, poor registration, and outliers in light or scale.

`look` and `marks` are the columns of `alignments`: a thumbnail, and a signature of where a scan
differs from its template.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from aoi.pipeline.duplicates.neighbours import nearest_neighbours
from aoi.pipeline.schema import tables
from aoi.pipeline.splits.assignment import SPLITS
from aoi.pipeline.system.errors import Finding

POOR_QUALITY = 0.7
_OUT_OF_LINE = 4.0  # px of shift, from which a scan of its template's size gets a note
_FAR = 6  # robust standard deviations
_NEIGHBOURS = 16  # scans with the most similar marks, among which a rescan is looked for
_LOOK_WEIGHT = 0.3  # of the thumbnail beside the marks, so that it mostly decides ties
_ENOUGH_FOR_USUAL = 8  # the fewest scans whose median is taken as the usual value
# Floors on the standard deviations, so that a very uniform line's small drifts are no outliers.
_LEAST_SPREADS = {"brightness": 6, "contrast": 8, "midtones": 0.0003, "scale": 0.003}


def check_copies(scans: pd.DataFrame) -> list[Finding]:
    """Identical files within a split, and near-duplicates and designs that span splits.

    `scans` joins images, splits and alignments.
    """
    findings = [
        _finding("duplicate", image, f"is identical to {names.iloc[0]}")
        for _, same in scans[scans.duplicated("hash", keep=False)].groupby("hash")
        for _, names in same.groupby(same["split"].fillna(""))["image"]
        for image in names.iloc[1:]
    ]
    scans = scans.dropna(subset="split")
    scans = scans.iloc[np.argsort(scans["split"].map(SPLITS.index).to_numpy(), kind="stable")]
    twins = _rescanned(scans) | _in_later_splits(scans, "copy_of")
    designs = {a: b for a, b in _in_later_splits(scans, "design").items() if a not in twins}
    paired = scans[tables.is_in(scans["image"], [*chain(*twins.items(), *designs.items())])]
    split = dict(zip(paired["image"], paired["split"]))
    for check, relation, pairs in (
        ("near-duplicate", "is nearly the same as", twins),
        ("same-design", "shows the same design as", designs),
    ):
        for ours, theirs in sorted(pairs.items()):
            cause = f"in {split[ours]} {relation} {theirs} in {split[theirs]}"
            findings.append(_finding(check, ours, cause))
    moved = scans.dropna(subset=["copy_of", "moved_from"]).query("image != copy_of")
    for image, original, now, was in moved[["image", "copy_of", "split", "moved_from"]].to_numpy():
        cause = f"is nearly the same as {original}, so it is in {now} and not in {was}"
        findings.append(_finding("near-duplicate", image, cause))
    return findings


def _in_later_splits(scans: pd.DataFrame, column: str) -> dict[str, str]:
    """Pair each image with the first of the same `column`, if that one is in another split.

    Identical files are left to the check `duplicate`.
    """
    scans = scans.dropna(subset=column)
    first = scans.groupby(column)[["image", "split", "hash"]].transform("first")
    apart = (first["split"] != scans["split"]) & (first["hash"] != scans["hash"])
    return dict(zip(scans["image"][apart], first["image"][apart]))


def _rescanned(scans: pd.DataFrame) -> dict[str, str]:
    """Map each scan to a likely scan of the same board in an earlier split.

    Two scans are of one board if they differ from their template in the same places.
    """
    scans = scans.drop_duplicates("hash").dropna(subset=["look", "marks"])
    if scans.empty:
        return {}
    look = np.array([np.frombuffer(data, np.float16) for data in scans["look"]], np.float32)
    look = _unit(look - look.mean(1, keepdims=True))
    split, template = (pd.factorize(scans[column])[0] for column in ("split", "template_hash"))
    marks = _distinctive_marks(scans["marks"], template)
    marked = np.flatnonzero(np.linalg.norm(marks, axis=1) > 3)
    pairs = _same_marks(_unit(marks[marked]), look[marked], split[marked], template[marked])
    names = scans["image"].to_numpy()[marked]
    return {names[ours]: names[theirs] for ours, theirs in pairs}


def _distinctive_marks(stored: pd.Series, template: np.ndarray) -> np.ndarray:
    """The `marks` signatures less their template's median, such as from a speck on the template."""
    marks = pd.DataFrame(np.array([np.frombuffer(data, np.float32) for data in stored]))
    enough = np.bincount(template)[template] >= _ENOUGH_FOR_USUAL
    usual = marks.groupby(template).transform("median").to_numpy()
    return marks.to_numpy() - usual * enough[:, None]


def _same_marks(
    marks: np.ndarray, look: np.ndarray, split: np.ndarray, template: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield (i, j) where scan j is in an earlier split, and has nearly the marks of scan i."""
    if len(marks) < 2:
        return
    points = np.hstack([marks, _LOOK_WEIGHT * look], dtype=np.float32)
    neighbours = np.sort(nearest_neighbours(points, _NEIGHBOURS)[0])
    # A single mark can coincide by chance, so it needs the pose to agree as well.
    several, found = np.abs(marks).max(1) < 0.85, np.zeros(len(marks), bool)
    for theirs in neighbours.T:
        alike = (look * look[theirs]).sum(1)
        same_design = (alike > 0.9) | (template == template[theirs])
        near = ((same_design & several) | (alike > 0.999)) & (split > split[theirs])
        near &= ((marks * marks[theirs]).sum(1) > 0.9) & ~found
        found |= near
        yield from zip(np.flatnonzero(near), theirs[near])


def check_alignment(scans: pd.DataFrame, tiles: pd.DataFrame) -> list[Finding]:
    """Findings for scans that are shifted, register poorly, or do not cover their template."""
    tiles = tiles[tables.is_in(tiles["image"], scans["image"])]
    ends = tiles.assign(right=tiles["x"] + tiles["width"], bottom=tiles["y"] + tiles["height"])
    worst = ends.groupby("image").agg(
        worst=("quality", "min"), right=("right", "max"), bottom=("bottom", "max")
    )
    findings = []
    for scan in scans.merge(worst, on="image").itertuples():
        of_one_size = (scan.width, scan.height) == (scan.right, scan.bottom)
        if of_one_size and scan.shift > _OUT_OF_LINE:
            cause = f"lies {scan.shift:.1f} px off its template; registration corrects that"
            findings.append(Finding("note", "out-of-line", scan.image, cause, image=scan.image))
        if scan.worst < POOR_QUALITY:
            cause = f"only {scan.worst:.0%} of a tile's edges meet the template's"
            findings.append(_finding("poor-alignment", scan.image, cause))
        if scan.uncovered:
            cause = f"does not cover {scan.uncovered:.2%} of its template, so it cannot pass"
            findings.append(_finding("uncovered", scan.image, cause))
    return findings


def check_outliers(scans: pd.DataFrame) -> list[Finding]:
    """Images whose light or scale is far from the median, in robust standard deviations."""
    scans = scans.dropna(subset="brightness")
    if len(scans) < _ENOUGH_FOR_USUAL:
        return []
    findings = []
    for measure, floor in _LEAST_SPREADS.items():
        values = scans[measure]
        usual = values.median()
        spread = max(1.48 * (values - usual).abs().median(), floor)
        odd = scans[(values - usual).abs() > _FAR * spread]
        findings += [
            _finding("outlier", image, f"has {measure} {value:.3g}, where {usual:.3g} is usual")
            for image, value in zip(odd["image"], odd[measure])
        ]
    return findings


def _finding(check: str, image: str, cause: str) -> Finding:
    return Finding("warning", check, image, cause, image=image)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
