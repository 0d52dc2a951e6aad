"""Writes a selection of a dataset for another tool."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from aoi.pipeline.annotations import exporting
from aoi.pipeline.annotations.exporting import Item
from aoi.pipeline.annotations.formats import EXPORT_FORMATS
from aoi.pipeline.annotations.moves import ImageIndex, follow_moves
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.curation.handoff import TOOLS, Handoff, SentImage, for_a_browser
from aoi.pipeline.geometry.boxes import Box, corners_of
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import read_colour
from aoi.pipeline.placement.design import PlacementFile, placement_from
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import ImageBox, LabelledImage, PredictionRow, TileRow
from aoi.pipeline.system.errors import InputError
from aoi.project.actions.selecting import Selection, contents_of, select
from aoi.project.current import Current, current
from aoi.project.dataset import Dataset, say


@dataclass(frozen=True)
class ExportOptions:
    """The options of `aoi export` that say what is written of each image, and of which splits."""

    predictions: bool = False
    min_score: float | None = None
    tiles: bool = False
    splits: Sequence[str] = ()
    placement: Path | None = None
    points: str | None = None


@dataclass(frozen=True)
class Exported:
    """The counts of what an export wrote."""

    images: int
    """The number of images or tiles that its label files mention."""
    boxes: int
    unlabelled: int = 0
    """The number of images that were copied, but are in no label file."""
    unchecked: int = 0
    """The number of images that an annotator is to check in the tool."""
    unpredicted: int = 0
    """The number of `unchecked` images with no pre-labels, as their predictions are out of date."""
    record: Path | None = None
    """The file that `aoi import` needs to take the labels back. Commit it."""


def export_dataset(
    dataset: Dataset, out: Path, format_name: str, selection: Selection, options: ExportOptions
) -> Exported:
    """Export the selected images in the format `format_name` into the new or empty folder `out`."""
    if (format_name := format_name.lower()) not in EXPORT_FORMATS:
        raise InputError(f"--format must be one of {', '.join(EXPORT_FORMATS)}")
    if format_name in TOOLS and options.tiles:
        raise InputError(f"{format_name} gets whole images; label tiles in `aoi review`")
    if (options.placement or options.points) and format_name not in TOOLS:
        raise InputError(f"--placement gives pre-labels, which are for {' and '.join(TOOLS)}")
    if out.resolve().is_relative_to((dataset.root / "data").resolve()):
        raise InputError(f"--out {out} is within the project's data; name a folder outside it")
    with current(dataset) as now:
        now.stop_on_errors()
        contents = contents_of(now)
        images = contents.images[contents.images["state"] != "excluded"]
        images = images[images["split"].isin(options.splits)] if options.splits else images
        contents = select(now, selection, contents.only(images))
        if contents.images.empty and (format_name in TOOLS or not selection.is_everything):
            raise InputError(f"no {'unlabelled ' if selection.top else ''}image is selected")
        if options.predictions and (
            contents.threshold is None or not contents.images["predicted"].all()
        ):
            raise InputError(f"{dataset.name} lacks up-to-date predictions; run `dvc repro`")
        if format_name in TOOLS:
            return _hand_off(now, contents, Handoff(tool=format_name), options, out)
        boxes, classes = contents.boxes, contents.classes
        if options.predictions:
            boxes = contents.predictions[contents.predictions["score"] >= (options.min_score or 0)]
            classes = classes if boxes["label"].isin(classes).all() else contents.predicted_labels
        items = _items(now, contents, tables.by_image(boxes, ImageBox), options)
        written = exporting.export(items, format_name, classes, out)
    unlabelled = 0 if options.predictions else int(contents.images["state"].eq("unlabelled").sum())
    return Exported(len(written), _box_count(written), unlabelled)


def _items(
    now: Current, contents: Contents, boxes_of: dict[str, list[ImageBox]], options: ExportOptions
) -> Iterator[Item]:
    if options.tiles:
        tile_table, alignments, refused = now.tiled
        now.dataset.stop_on_errors(refused)
        tile_table = tile_table[tables.is_in(tile_table["image"], contents.images["image"])]
        store = now.tile_store(tile_table)
        tiles_of = tables.by_image(tile_table, TileRow)
        warps = dict(zip(alignments["image"], alignments["warp"]))
    for image in tables.records(contents.images, LabelledImage):
        name = image["image"]
        whole = exporting.whole_image(image, boxes_of[name], options.predictions, now.dataset.raw)
        if options.tiles:
            warp = Warp.from_bytes(warps[name])
            yield from exporting.image_tiles(whole, boxes_of[name], tiles_of[name], warp, store)
        else:
            yield whole


def _hand_off(
    now: Current, contents: Contents, handoff: Handoff, options: ExportOptions, out: Path
) -> Exported:
    """Export to an annotation tool: the labels, or the model's calls for unlabelled images."""
    images, calls = contents.images, contents.calls
    if options.min_score is not None:
        calls = contents.best_predictions[contents.best_predictions["score"] >= options.min_score]
    to_check = images[(images["state"] == "unlabelled") | options.predictions]
    calls = calls[tables.is_in(calls["image"], to_check["image"])]
    labels_of, calls_of = (tables.by_image(table, ImageBox) for table in (contents.boxes, calls))
    unpredicted = to_check.loc[~to_check["predicted"], "image"]
    if placement := placement_from(options.placement, options.points):
        designed = _from_design(placement, to_check["image"], calls_of, contents.classes, now)
        calls_of.update(designed)
        unpredicted = unpredicted[~unpredicted.isin(designed)]
    hashes = dict(zip(now.images["image"], now.images["hash"]))
    index, corrections_of = ImageIndex(hashes), follow_moves(now.corrections, hashes)[0]

    def items() -> Iterator[Item]:
        for image in tables.records(images, LabelledImage):
            name, is_to_check = (
                image["image"],
                options.predictions or image["state"] == "unlabelled",
            )
            boxes = (calls_of if is_to_check else labels_of)[name]
            whole = exporting.whole_image(image, boxes, is_to_check, now.dataset.raw)
            item = for_a_browser(whole, image, handoff)
            handoff.images[item.picture.name] = SentImage(
                image=name,
                image_hash=image["hash"],
                size=(image["width"], image["height"]),
                state=image["state"],
                copies=index.copies_of(name),
                raw=now.folder.raw_labels.boxes.get(name),
                fixes=[each.id for each in corrections_of.get(name, ())],
                prelabels=item.picture.boxes if is_to_check else None,
            )
            yield item
        # Saved before the export's folder appears, so that no export lacks its record.
        handoff.save(now.dataset.handoffs)

    used = {*contents.classes, *calls["label"]}
    classes = [name for name in contents.predicted_labels if name in used]
    written = exporting.export(items(), handoff.tool, classes, out)
    return Exported(
        images=len(written),
        boxes=_box_count(written),
        unchecked=len(to_check),
        unpredicted=len(unpredicted),
        record=now.dataset.handoffs / f"{handoff.id}.json",
    )


def _from_design(
    placement: PlacementFile,
    images: Iterable[str],
    calls_of: Mapping[str, list[ImageBox]],
    classes: Sequence[str],
    now: Current,
) -> dict[str, list[ImageBox]]:
    """The design's parts on each of `images` that it fits, as far as `classes` has their kinds."""
    designed: dict[str, list[ImageBox]] = {}
    lacking: set[str] = set()
    for image in images:
        try:
            photo, calls = read_colour(now.dataset.raw / image), calls_of[image]
            located = [
                p for p in placement.locate(photo, corners_of(calls), classes) if p.is_fitted
            ]
        except InputError as error:
            say(f"{image} {error}")
            continue
        boxes = [Box(p.detection.label, *p.detection.box) for p in located]
        lacking.update(str(p.detection.name) for p in located if p.detection.label not in classes)
        usable = (
            box for box in boxes if box.label in classes and box.x1 < box.x2 and box.y1 < box.y2
        )
        designed[image] = [PredictionRow(**box.scored(1), image=image) for box in usable]
    if not designed:
        raise InputError("the placement fits none of the unlabelled images")
    if lacking:
        say(f"No class of {now.dataset.name} stands for {', '.join(sorted(lacking))}: left out.")
    return designed


def _box_count(pictures: Sequence[Picture]) -> int:
    return sum(len(picture.boxes) for picture in pictures)
