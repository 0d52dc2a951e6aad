"""A dataset's tables as FiftyOne documents, one for each tile, with the baselines that go along."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property

import numpy as np
import pandas as pd
from bson import ObjectId

from aoi.pipeline import boxes as geometry
from aoi.pipeline import tables
from aoi.pipeline.annotations.fixes import Fix, standing
from aoi.pipeline.audit.pixels import POOR_QUALITY
from aoi.pipeline.boxes import XYXY, Box, corners_of
from aoi.pipeline.errors import Finding
from aoi.pipeline.evaluation.matching import outcomes
from aoi.pipeline.review import panels
from aoi.pipeline.review.baseline import CLEAN, DEFECTIVE, EXCLUDE, Baseline, Shown, ShownTile
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.selection import by_image, grid_of, project, whole_window
from aoi.pipeline.splits import SCORED_STATES
from aoi.pipeline.tasks import Task

FIELDS = {
    **dict.fromkeys(
        ("image", "tile", "split", "group", "state", "verdict", "method", "source"), str
    ),
    **dict.fromkeys(("quality", "label_doubt", "uncertainty"), float),
    **dict.fromkeys(("misses", "false_calls"), int),
    **dict.fromkeys(("findings", "change"), list),
    "date": datetime,
    "synthetic": bool,
}
_WEAKEST_SHOWN = 0.1
_ALL_TILES_UP_TO = 16


@dataclass(frozen=True)
class Material:
    """`images` joins images, labels, splits and each scan's warp."""

    task: Task
    images: pd.DataFrame
    boxes: pd.DataFrame
    tiles: pd.DataFrame
    synthetic: pd.DataFrame
    raw_boxes: Mapping[str, dict[str, Box]]
    fixes: Mapping[str, list[Fix]]
    absorbed: Mapping[str, dict[str, list[str]]]
    findings: Sequence[Finding]
    predicted: tuple[pd.DataFrame, pd.DataFrame, float] | None
    changes: Mapping[tuple[str, str], str]  # by image and box id: newly missed, or newly found
    all_tiles: bool

    @cached_property
    def column_fields(self) -> dict[str, str]:
        """A field name for each of the manifest's own columns, whatever it is called."""
        taken = {*FIELDS, "id", "filepath", "tags", "metadata", "created_at", "last_modified_at"}
        taken |= {"ground_truth", "predictions", "weak_predictions", "frames", "media_type"}
        fields: dict[str, str] = {}
        for column in sorted({name for pairs in self.images["columns"] for name, _ in pairs}):
            name = re.sub(r"\W+", "_", column.casefold()).strip("_")
            while not name[:1].isalpha() or name in taken:
                name = f"manifest_{name}"
            taken.add(fields.setdefault(column, name))
        return fields


def documents(material: Material) -> Iterator[tuple[Baseline | None, list[tuple[dict, dict]]]]:
    """For each image: its baseline, and each shown tile's document with its row of pixels."""
    truth, calls, weak = _judged(material)
    tiles_of = by_image(material.tiles)
    findings = defaultdict(list)
    for finding in material.findings:
        findings[finding.image].append(finding)
    threshold = material.predicted[2] if material.predicted else None
    for image in tables.records(material.images):
        name, warp = image["image"], Warp.from_bytes(image["warp"])
        baseline, tags = _baseline(image, truth[name], material)
        shared = _image_fields(image, findings[name], material)
        tiles = tiles_of[name]
        if not material.task.has_templates:  # one picture, on which a large part is whole
            tiles = [tiles[0] | whole_window(tiles) | {"differing": 0}]
        grid = grid_of(tiles)
        layers = {
            field: _placed(rows, warp, grid)
            for field, rows in (
                ("ground_truth", truth[name]),
                ("predictions", calls[name]),
                ("weak_predictions", weak[name]),
            )
        }
        shown = []
        for number, tile in enumerate(tiles):
            own = {field: placed[number] for field, placed in layers.items()}
            suspect = (
                any(own.values())
                or tile["uncovered"]
                or (tile["quality"] is not None and tile["quality"] < POOR_QUALITY)
            )
            # With no model yet, a difference is the only sign of where to look.
            suspect = suspect or (threshold is None and tile["differing"] > 8)
            if suspect or number == 0 or material.all_tiles or len(tiles) <= _ALL_TILES_UP_TO:
                document = (
                    _document(tile, own, material.task)
                    | shared
                    | _tile_fields(tile, own, threshold)
                )
                record = ShownTile(
                    window=grid[number].tolist(), verdict=image["verdict"], tags=tags
                )
                _note_boxes(record, own, document)
                baseline.tiles[str(document["_id"])] = record
                shown.append((document | {"tags": tags}, tile))
        yield baseline, shown
    for row in tables.records(material.synthetic):
        pieces = geometry.intersection(
            corners_of(row["boxes"]), np.array([0, 0, row["width"], row["height"]])
        )
        boxes = [box | {"shown": piece} for box, piece in zip(row["boxes"], pieces.tolist())]
        about = {key: row[key] for key in ("split", "method", "source")}
        about |= {"image": row["sample"], "synthetic": True, "tags": []}
        yield None, [(_document(row, {"ground_truth": boxes}, material.task) | about, row)]


def _judged(material: Material) -> list[dict[str, list[dict]]]:
    """Labels, calls and weak predictions by image, marked by the matching behind metrics.json."""
    boxes = material.boxes
    keys = zip(boxes["image"], boxes["box_id"])
    boxes = boxes.assign(change=[material.changes.get(key) for key in keys])
    if material.predicted is None:
        return [by_image(boxes), defaultdict(list), defaultdict(list)]
    predictions, inspections, threshold = material.predicted
    scored = material.images.loc[material.images["state"].isin(SCORED_STATES), "image"]
    scored = scored[scored.isin(inspections["image"])]
    calls, truth = outcomes(predictions, boxes, threshold, material.task)
    calls["eval"] = np.where(
        calls["image"].isin(scored), np.where(calls["correct"], "tp", "fp"), "unscored"
    )
    truth["eval"] = np.where(
        truth["image"].isin(scored), np.where(truth["found"], "tp", "fn"), "unscored"
    )
    weak = predictions[
        predictions["score"].between(min(_WEAKEST_SHOWN, threshold), threshold, "left")
    ]
    return [by_image(truth), by_image(calls), by_image(weak)]


def _placed(rows: list[dict], warp: Warp, grid: np.ndarray) -> list[list[dict]]:
    """For each tile its boxes, with the part `shown`. Each box is `counted` in just one tile."""
    placed = project(
        [row | {"raw": _as_box(row), "nth": n} for n, row in enumerate(rows)], warp, grid
    )
    best: dict[int, tuple[float, dict]] = {}
    for window, own in zip(grid, placed):
        pieces = np.clip(corners_of(own), 0, np.tile(geometry.sizes(window), 2))
        for box, piece, area in zip(own, pieces.tolist(), geometry.areas(pieces).tolist()):
            box |= {"shown": piece, "counted": False}
            if area > best.get(box["nth"], (0,))[0]:
                best[box["nth"]] = area, box
    for _, box in best.values():
        box["counted"] = True
    return placed


def _as_box(row: dict) -> Box:
    return row["label"], *(row[key] for key in XYXY)


def _baseline(image: dict, boxes: list[dict], material: Material) -> tuple[Baseline, list[str]]:
    fixes = standing(material.fixes.get(image["image"], ()))
    marked = fixes["verdict"][-1].now if "verdict" in fixes else None
    raw = dict(material.raw_boxes.get(image["image"], {}))
    raw |= {
        subject: own[-1].was for subject, own in fixes.items() if isinstance(own[-1].was, tuple)
    }
    replaced = {subject: [fix.id for fix in own] for subject, own in fixes.items()}
    for subject, ids in material.absorbed.get(image["image"], {}).items():
        replaced[subject] = [*replaced.get(subject, ()), *ids]
    baseline = Baseline(
        task=material.task.name,
        image=image["image"],
        image_hash=image["hash"],
        size=(image["width"], image["height"]),
        warp=image["warp"],
        given_verdict=image["given_verdict"],
        marked=str(marked) if marked else None,
        raw=raw,
        boxes={row["box_id"]: _as_box(row) for row in boxes},
        standing=replaced,
    )
    applies = {
        CLEAN: marked == "good",
        DEFECTIVE: marked == "defective",
        EXCLUDE: image["state"] == "excluded",
    }
    return baseline, [tag for tag, holds in applies.items() if holds]


def _image_fields(image: dict, findings: list[Finding], material: Material) -> dict:
    fields = {key: image[key] for key in ("image", "split", "group", "state", "verdict")}
    fields |= {material.column_fields[column]: value for column, value in image["columns"]}
    return fields | {
        "date": image["date"] and datetime.combine(image["date"], time()),
        "findings": sorted({finding.check for finding in findings}),
        "label_doubt": max((finding.score for finding in findings if finding.score), default=None),
        "synthetic": False,
    }


def _tile_fields(tile: dict, layers: dict[str, list[dict]], threshold: float | None) -> dict:
    marks = [box.get("eval") for own in layers.values() for box in own if box["counted"]]
    fields = {
        "quality": tile["quality"],
        "misses": marks.count("fn"),
        "false_calls": marks.count("fp"),
    }
    fields["change"] = sorted({box["change"] for box in layers["ground_truth"] if box["change"]})
    if threshold is not None:
        # 1 for a score right on the threshold, and 0 for one at either end of the scale.
        scores = [box["score"] for box in (*layers["predictions"], *layers["weak_predictions"])]
        fields["uncertainty"] = float(np.interp([0, *scores], [0, threshold, 1], [0, 1, 0]).max())
    return fields


def _document(tile: dict, layers: dict[str, list[dict]], task: Task) -> dict:
    width, height = tile["width"], tile["height"]
    document = {
        "_id": ObjectId(),
        "tile": f"{tile['x']},{tile['y']}",
        "metadata": {
            "_cls": "ImageMetadata",
            "width": panels.picture_width(width, task),
            "height": height,
        },
    }
    for field, boxes in layers.items():
        detections = [
            {
                "_id": ObjectId(),
                "_cls": "Detection",
                "attributes": {},
                "tags": [],
                "label": box["label"],
            }
            | {"bounding_box": panels.to_relative(box["shown"], width, height, task)}
            | ({"confidence": box["score"]} if "score" in box else {})
            | {
                key: box[key]
                for key in ("box_id", "eval", "counted", "change")
                if box.get(key) is not None
            }
            for box in boxes
        ]
        document[field] = {"_cls": "Detections", "detections": detections}
    return document


def _note_boxes(record: ShownTile, layers: dict[str, list[dict]], document: dict) -> None:
    for field, boxes in layers.items():
        for box, detection in zip(boxes, document[field]["detections"]):
            key = str(detection["_id"])
            if field == "ground_truth":
                record.boxes[key] = Shown(
                    subject=box["box_id"],
                    label=box["label"],
                    corners=box["shown"],
                    whole=box["raw"],
                )
            else:
                record.predictions[key] = box["raw"]
