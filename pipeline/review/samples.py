"""A dataset's tables as FiftyOne documents, one for each tile, with the record of each image."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import cast

import numpy as np
from bson import ObjectId

from aoi.pipeline.annotations.corrections import Verdict
from aoi.pipeline.annotations.moves import ImageIndex
from aoi.pipeline.audit.pixels import POOR_QUALITY
from aoi.pipeline.evaluation.thresholds import uncertainty
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box, corners_of
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.review import documents, panels
from aoi.pipeline.review.documents import LABELS, PROPOSALS, TEXT, DetectionDocument, SampleDocument
from aoi.pipeline.review.image_record import ImageRecord, ShownLabel, ShownTile
from aoi.pipeline.review.layers import LayerBox, Piece, cut_into_pieces, layers_of
from aoi.pipeline.review.review_tables import ReviewTables
from aoi.pipeline.review.reviewing import SampleArea
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import (
    InspectionRow,
    LabelledImage,
    SyntheticRow,
    TileRow,
    text_column,
)
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system.errors import Finding
from aoi.pipeline.tiles.windows import Window, xyxy_of

_ALL_TILES_UP_TO = 16
_NOISE = 8  # a tile is shown only if more pixels than this differ from the template

Layers = Mapping[str, Sequence[Piece]]  # what one tile shows, by layer
_IMAGE_COLUMNS = ("image", "split", "group", "state", "verdict")


class _ShownImage(LabelledImage):
    warp: bytes


@dataclass(frozen=True)
class TileSample:
    """A sample, and the window from which a TileStore reads its picture."""

    document: SampleDocument
    window: Window


def real_samples(
    inputs: ReviewTables, column_fields: Mapping[str, str]
) -> Iterator[tuple[ImageRecord, list[TileSample]]]:
    """Each image's record and samples. `column_fields` maps manifest columns to field names."""
    layers, tiles_of = layers_of(inputs), tables.by_image(inputs.tiles, TileRow)
    index = ImageIndex(inputs.hashes)
    inspections = inputs.results and inputs.results.inspections
    rows = [] if inspections is None else tables.records(inspections, InspectionRow)
    answers = {row["image"]: row for row in rows}
    findings = defaultdict(list)
    for finding in inputs.findings:
        findings[finding.image].append(finding)
    for image in tables.records(inputs.images, _ShownImage):
        name = image["image"]
        record = _image_record(image, layers[LABELS][name], index.copies_of(name), inputs)
        tiles = inputs.task.reviewing.places(tiles_of[name])
        warp, grid = Warp.from_bytes(image["warp"]), xyxy_of([tile.window for tile in tiles])
        pieces = {
            layer: cut_into_pieces(boxes[name], warp, grid) for layer, boxes in layers.items()
        }
        shared = _image_fields(image, findings[name], column_fields)
        if inputs.task.reviewing.has_text:
            record.text_field, record.given_text = column_fields[TEXT], text_column(image)
            corrected = inputs.corrected.get(name)
            record.text = corrected.text if corrected else record.given_text
            texts = _text_columns(record.text, answers.get(name))
            record.reading = (texts[TEXT] or "") if record.text is None else None
            shared |= {column_fields[column]: value for column, value in texts.items()}
        # A conflict is listed on the tiles that show its proposals, or else on all.
        placed = {piece.whole.subject for on_tile in pieces[PROPOSALS] for piece in on_tile}
        show_all, samples = inputs.all_tiles or len(tiles) <= _ALL_TILES_UP_TO, []
        for number, tile in enumerate(tiles):
            shown = {layer: by_tile[number] for layer, by_tile in pieces.items()}
            if not (show_all or number == 0 or _is_worth_a_look(tile, shown, inputs)):
                record.hidden_tiles += 1
                continue
            document = _document(tile.window, shown, inputs.task)
            tile_record = _tile_record(
                record, grid[number].tolist(), image["verdict"], shown, document
            )
            tile_record.text = shared[record.text_field] if record.text_field else None
            here = tile_record.proposed_for.values()
            tile_record.disputes = [s for s in record.conflicts if s in here or s not in placed]
            record.tiles[str(document["_id"])] = tile_record
            document |= shared | _tile_fields(tile, shown, inputs) | {"tags": tile_record.tags}
            document["conflicts"] = [c for s in tile_record.disputes for c in record.conflicts[s]]
            samples.append(TileSample(document, tile.window))
        yield record, samples


def synthetic_samples(inputs: ReviewTables) -> Iterator[TileSample]:
    """A sample for each synthetic tile. They have no record, since they cannot be edited."""
    for row in tables.records(inputs.synthetic, SyntheticRow):
        frame = np.array([0, 0, row["width"], row["height"]])
        clipped = geometry.intersection(corners_of(row["boxes"]), frame).tolist()
        pieces = [
            Piece(LayerBox(Box(box["label"], *corners), {"outcome": documents.LABEL}), corners)
            for box, corners in zip(row["boxes"], clipped)
        ]
        window = Window.of_stored(row)
        document = _document(window, {LABELS: pieces}, inputs.task)
        document.update(split=row["split"], method=row["method"], source=row["source"])
        document.update(image=row["sample"], synthetic=True, tags=[])
        yield TileSample(document, window)


def _is_worth_a_look(tile: SampleArea, shown: Layers, inputs: ReviewTables) -> bool:
    fits_poorly = tile.quality is not None and tile.quality < POOR_QUALITY
    # With no model yet, a difference is the only sign of where to look.
    differs = inputs.results is None and tile.differing > _NOISE
    return bool(any(shown.values()) or tile.window.uncovered or fits_poorly or differs)


def _image_record(
    image: _ShownImage, labels: Sequence[LayerBox], copies: list[str], inputs: ReviewTables
) -> ImageRecord:
    record = ImageRecord(
        task=inputs.task.name,
        image=image["image"],
        image_hash=image["hash"],
        copies=copies,
        size=(image["width"], image["height"]),
        warp=image["warp"],
        template=image["template"],
        given_verdict=cast(Verdict | None, image["given_verdict"]),
        tagged=inputs.tagged.get(image["image"]),
        has_label_file=image["image"] in inputs.raw_boxes,
        unlabelled=image["state"] == "unlabelled",
        raw=inputs.raw_boxes.get(image["image"], {}),
        boxes={label.subject: label.box for label in labels},
        marked=None,
        excluded=image["state"] == "excluded",
        standing={},
    )
    if corrected := inputs.corrected.get(image["image"]):
        record.raw, record.standing = corrected.raw, corrected.correction_ids
        record.marked = cast(Verdict | None, corrected.marked)
        for conflict in corrected.conflicts:
            record.conflicts.setdefault(conflict.subject, []).append(conflict.finding.cause)
    return record


def _tile_record(
    record: ImageRecord,
    window: list[int],
    verdict: str | None,
    shown: Layers,
    document: SampleDocument,
) -> ShownTile:
    tags = {
        documents.CLEAN: record.marked == "good",
        documents.DEFECTIVE: record.marked == "defective",
        documents.EXCLUDE: record.excluded,
    }
    tile_record = ShownTile(window=window, verdict=verdict, tags=[tag for tag in tags if tags[tag]])
    for layer, pieces in shown.items():
        for piece, detection in zip(pieces, documents.detections_of(document, layer)):
            key, box, subject = str(detection["_id"]), piece.whole.box, piece.whole.subject
            if layer == LABELS:
                tile_record.boxes[key] = ShownLabel(
                    subject=subject, label=box[0], corners=piece.corners, whole=box, panel=0
                )
            else:
                tile_record.predictions[key] = box
                if subject:
                    tile_record.proposed_for[key] = subject
    return tile_record


def _image_fields(
    image: _ShownImage, findings: Sequence[Finding], column_fields: Mapping[str, str]
) -> SampleDocument:
    fields: SampleDocument = {key: value for key, value in image.items() if key in _IMAGE_COLUMNS}
    fields |= {column_fields[column]: value for column, value in image["columns"]}
    return fields | {
        "date": image["date"] and datetime.combine(image["date"], time()),
        "findings": sorted({finding.check for finding in findings}),
        "label_doubt": max((finding.score for finding in findings if finding.score), default=None),
        "loaded_as": image["state"],
        "synthetic": False,
    }


def _text_columns(known: str | None, answer: InspectionRow | None) -> dict[str, str | None]:
    """The values of a sample's text fields. With no `known` text, the model's reading is shown."""
    read, reason = (answer["text"], answer["reason"]) if answer else (None, None)
    shown = read if known is None else known
    return {TEXT: shown, documents.READ_TEXT: read, documents.REJECT_REASON: reason}


def _tile_fields(tile: SampleArea, shown: Layers, inputs: ReviewTables) -> SampleDocument:
    boxes = [piece.whole.attributes for pieces in shown.values() for piece in pieces]
    counted = [p.whole.attributes for pieces in shown.values() for p in pieces if p.counted]
    fields = {
        "quality": tile.quality,
        "misses": sum(box.get("eval") == "fn" for box in counted),
        "false_calls": sum(box.get("eval") == "fp" for box in counted),
        "wrong_classes": sum(box["outcome"] == documents.WRONG_CLASS for box in counted),
        "change": sorted({box["change"] for box in boxes if "change" in box}),
    }
    if inputs.results:
        scores = [0, *(box["confidence"] for box in boxes if "confidence" in box)]
        fields["uncertainty"] = float(uncertainty(np.array(scores), inputs.results.threshold).max())
    return fields


def _document(window: Window, shown: Layers, task: Task) -> SampleDocument:
    width, height = window.width, window.height

    def detection(piece: Piece, layer: str) -> DetectionDocument:
        place = panels.to_relative(piece.corners, width, height, task)
        counted = {"counted": piece.counted} if "counted" in documents.LAYERS[layer] else {}
        box = documents.new_detection(piece.whole.box[0], place)
        return cast(DetectionDocument, {**box, **piece.whole.attributes, **counted})

    picture = {"width": panels.picture_width(width, task), "height": height}
    return {
        "_id": ObjectId(),
        "tile": f"{window.x},{window.y}",
        "metadata": {"_cls": "ImageMetadata", **picture},
        **{
            layer: documents.new_layer([detection(piece, layer) for piece in pieces])
            for layer, pieces in shown.items()
        },
    }
