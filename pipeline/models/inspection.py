"""Judges an image straight from its file, storing nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2

from aoi.pipeline.boxes import XYXY
from aoi.pipeline.errors import InputError
from aoi.pipeline.models.detector import Detector, Inspection, Tile
from aoi.pipeline.scans.plain import read_view


def inspect_image(detector: Detector, image: str | Path, template: str | Path | None) -> Inspection:
    """An image that cannot be read or registered gets the verdict `error`."""
    assert bool(template) == detector.card.task.has_templates
    try:
        if template:
            return _inspect_scan(detector, image, template)
        view = read_view(image, detector.card.tile)
    except InputError as error:
        return Inspection("error", None, [], str(error))
    return detector.judge(detector.run(view.pixels), view.warp, view.size, [])


def as_line(image: str, result: Inspection, detector: Detector) -> dict:
    """What `aoi inspect --json` prints of one image."""
    card = detector.card
    calls = [
        {"label": row["label"], "score": row["score"], "box": [row[key] for key in XYXY]}
        for row in result.detections
        if row["score"] >= card.threshold
    ]
    if not card.task.by_class:  # each part once, under its best class
        best = {tuple(call["box"]): call for call in reversed(calls)}
        calls = [call for call in calls if call is best[tuple(call["box"])]]
    line: dict = {
        "image": image,
        "verdict": result.verdict,
        "score": result.score,
        "detections": calls,
    }
    if not card.task.finds_faults and result.verdict != "error":
        line["components"] = inventory(calls, card.classes)
    extra = {"reason": result.reason, "uncovered": result.uncovered}
    return line | {key: value for key, value in extra.items() if value}


def inventory(calls: Sequence[dict], classes: Sequence[str]) -> dict[str, dict[str, int]]:
    """By class: how many parts, and the area of their boxes in square pixels."""
    totals = {name: {"count": 0, "area": 0} for name in classes}
    for call in calls:
        x1, y1, x2, y2 = call["box"]
        totals[call["label"]]["count"] += 1
        totals[call["label"]]["area"] += round((x2 - x1) * (y2 - y1))
    return totals


def _inspect_scan(detector: Detector, scan: str | Path, template: str | Path) -> Inspection:
    from aoi.pipeline.scans.pairs import align_files

    aligned, grid, uncovered = align_files(scan, template), detector.card.grid, []

    def tiles() -> Iterator[Tile]:
        for tile in aligned.tiles(grid.size, grid.overlap, grid.bilevel, rate=False):
            if tile.uncovered:
                uncovered.append(tile.box.tolist())
            yield tile.box, (tile.scan, tile.template) if cv2.hasNonZero(tile.difference) else None

    found = detector.detect(tiles())
    return detector.judge(found, aligned.warp, aligned.scan.size, uncovered)
