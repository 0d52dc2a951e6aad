"""Checks on the scans: copies, pairs out of line, and images unlike the rest."""

import numpy as np
import pandas as pd

from pipeline import tables
from pipeline.errors import Finding

POOR_QUALITY = 0.7
_OUT_OF_LINE = 4.0  # px, for a pair of one size, which is meant to be in line
_FAR = 6  # robust standard deviations
_BLOCK = 1024


def check_copies(scans: pd.DataFrame) -> list[Finding]:
    """`scans` joins images, splits and alignments.

    All good boards of one design look alike. A near-duplicate therefore either differs from its
    template in the same places, or repeats the other's very pose and light.
    """
    findings = [
        Finding("warning", "duplicate", image, f"is identical to {names.iloc[0]}", image=image)
        for _, same in scans[scans.duplicated("hash", keep=False)].groupby("hash")
        for _, names in same.groupby(same["split"].fillna(""))["image"]
        for image in names.iloc[1:]
    ]
    scans = scans.drop_duplicates("hash").dropna(subset=["look", "split"])
    if scans.empty:
        return findings
    look = np.array([np.frombuffer(data, np.float16) for data in scans["look"]], np.float32)
    marks = np.array([np.frombuffer(data, np.float32) for data in scans["marks"]])
    marked = np.linalg.norm(marks, axis=1) > 3
    look, marks = _unit(look - look.mean(1, keepdims=True)), _unit(marks)
    names, splits = scans["image"].tolist(), scans["split"].tolist()
    split, template = (pd.factorize(scans[column])[0] for column in ("split", "template_hash"))
    for start in range(0, len(names), _BLOCK):
        own = slice(start, start + _BLOCK)
        alike, same_marks = look[own] @ look.T, marks[own] @ marks.T
        same_design = (alike > 0.9) | (template[own, None] == template)
        both_plain = ~marked[own, None] & ~marked
        # A single mark can coincide by chance, so it needs the pose to agree as well.
        several = (np.abs(marks[own]).max(1) < 0.85)[:, None]
        near = (same_marks > 0.9) & marked[own, None] & ((same_design & several) | (alike > 0.999))
        near = (near | (both_plain & (alike > 0.9999))) & (split[own, None] > split)
        for row in np.flatnonzero(near.any(1)):
            ours, theirs = start + row, int(near[row].argmax())
            cause = f"in {splits[ours]} is nearly the same as {names[theirs]} in {splits[theirs]}"
            findings.append(
                Finding("warning", "near-duplicate", names[ours], cause, image=names[ours])
            )
    return findings


def check_alignment(scans: pd.DataFrame, tiles: pd.DataFrame) -> list[Finding]:
    ends = tiles.assign(right=tiles["x"] + tiles["width"], bottom=tiles["y"] + tiles["height"])
    worst = ends.groupby("image").agg(
        worst=("quality", "min"), right=("right", "max"), bottom=("bottom", "max")
    )
    findings = []
    for scan in tables.records(scans.merge(worst, on="image")):
        causes = {}
        if (scan["width"], scan["height"]) == (scan["right"], scan["bottom"]) and scan[
            "shift"
        ] > _OUT_OF_LINE:
            causes["out-of-line"] = (
                f"lies {scan['shift']:.1f} px off its template; registration corrects that"
            )
        if scan["worst"] is not None and scan["worst"] < POOR_QUALITY:
            causes["poor-alignment"] = (
                f"only {scan['worst']:.0%} of a tile's edges meet the template's"
            )
        if scan["uncovered"]:
            causes["uncovered"] = (
                f"does not cover {scan['uncovered']:.2%} of its template, so it cannot pass"
            )
        findings += [
            Finding(
                "note" if check == "out-of-line" else "warning",
                check,
                scan["image"],
                cause,
                image=scan["image"],
            )
            for check, cause in causes.items()
        ]
    return findings


def check_outliers(scans: pd.DataFrame) -> list[Finding]:
    scans = scans.dropna(subset="brightness")
    if len(scans) < 8:
        return []
    findings = []
    # The floors keep a very uniform line from calling every small drift an outlier.
    for measure, floor in (
        ("brightness", 6),
        ("contrast", 8),
        ("midtones", 0.0003),
        ("scale", 0.003),
    ):
        values = scans[measure]
        usual = values.median()
        spread = max(1.48 * (values - usual).abs().median(), floor)
        odd = scans[(values - usual).abs() > _FAR * spread]
        findings += [
            Finding(
                "warning",
                "outlier",
                image,
                f"has {measure} {value:.3g}, where {usual:.3g} is usual",
                image=image,
            )
            for image, value in zip(odd["image"], odd[measure])
        ]
    return findings


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
