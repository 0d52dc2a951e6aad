"""Projects an image's labels onto its tiles, and builds the table `trainset`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import AnyBox, corners_of
from aoi.pipeline.geometry.tile_grid import extra_windows
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.samples.masking import masked, rectangles_to_mask
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import BoxColumns, BoxRow, TileBox, TileRow, TrainsetRow
from aoi.pipeline.schema.task import Task
from aoi.pipeline.splits.assignment import SCORED_STATES
from aoi.pipeline.tiles.windows import Window, xyxy_of


class PlacedWindow(NamedTuple):
    """A window of an image, and whether it is a tile of the grid or an extra window."""

    window: Window
    on_grid: bool


def project(boxes: Sequence[AnyBox], warp: Warp, windows: np.ndarray) -> list[list[AnyBox]]:
    """For each of `windows`, (n, 4), the raw-image `boxes` that overlap it, in its coordinates.

    A cut box keeps its full extent, so that the caller can compute how much of it is visible.
    """
    frame = np.array([0, 0, *warp.size])
    moved = geometry.intersection(warp.boxes_to_template(corners_of(boxes)), frame)
    shown: list[list[AnyBox]] = [[] for _ in windows]
    for window, box in zip(*geometry.overlapping(windows, moved)):
        corners = geometry.shifted(moved[box], *-windows[window, :2]).round(3)
        shown[window].append(geometry.moved_to(boxes[box], corners.tolist()))
    return shown


def labelled_windows(
    tiles: Sequence[TileRow],
    boxes: Sequence[AnyBox],
    warp: Warp,
    ignored: Sequence[BoxColumns] = (),
) -> Iterator[tuple[PlacedWindow, list[AnyBox]]]:
    """Yield an image's windows with their boxes: its tiles, and then its `extra_windows`.

    The regions `ignored` are masked in them.
    """
    windows = [Window.of_stored(tile) for tile in tiles]
    if not len(boxes) and not len(ignored):  # the usual case: a clean image
        return ((PlacedWindow(window, on_grid=True), []) for window in windows)
    grid, corners = xyxy_of(windows), warp.boxes_to_template(corners_of(boxes))
    if len(ignored):
        hidden = rectangles_to_mask(warp.boxes_to_template(corners_of(ignored)), corners)
        windows = [masked(window, hidden) for window in windows]
    extra = extra_windows(grid, corners)
    placed = [PlacedWindow(window, on_grid=True) for window in windows]
    placed += [PlacedWindow(Window.stitched(xyxy, windows), on_grid=False) for xyxy in extra]
    return zip(placed, project(boxes, warp, np.concatenate([grid, extra])))


def select_trainset(
    images: pd.DataFrame,
    tiles: pd.DataFrame,
    alignments: pd.DataFrame,
    labels: pd.DataFrame,
    boxes: pd.DataFrame,
    splits: pd.DataFrame,
    *,
    task: Task,
) -> Iterator[pa.Table]:
    """Yield the table `trainset` in parts. It has no label or pixel of a test or unlabelled image.

    If train has no box, the task's `stand_ins` are added, for synthesis to paint defects on.
    """
    known = labels[["image", "state", "ignored", "text"]]
    known = known.merge(splits[["image", "split", "seen_group"]])
    known = known.merge(task.labelling.learnt_from(images)[["image", "hash", "width", "height"]])
    known = known.merge(alignments[["image", "warp"]])
    chosen = known[known["split"].isin(["train", "val"]) & known["state"].isin(SCORED_STATES)]
    has_train_boxes = False
    for batch in tables.slices_of(chosen):
        its_tiles, its_boxes = (t[tables.is_in(t["image"], batch["image"])] for t in (tiles, boxes))
        rows = list(_rows(batch, its_tiles, its_boxes))
        has_train_boxes |= any(row["boxes"] for row in rows if row["split"] == "train")
        yield from tables.parts_of(rows, tables.TRAINSET)
    if not has_train_boxes:
        yield from tables.parts_of(task.labelling.stand_ins(tiles, known), tables.TRAINSET)


def _rows(images: pd.DataFrame, tiles: pd.DataFrame, boxes: pd.DataFrame) -> Iterator[TrainsetRow]:
    tiles_of, boxes_of = tables.by_image(tiles, TileRow), tables.by_image(boxes, BoxRow)
    for image in tables.each_record(images, dict):
        name, regions = image["image"], image["ignored"]
        for (window, on_grid), shown in labelled_windows(
            tiles_of[name],
            boxes_of.get(name, ()),
            Warp.from_bytes(image["warp"]),
            () if regions is None else regions,
        ):
            yield {
                "image": name,
                "hash": image["hash"],
                "split": image["split"],
                "state": image["state"],
                **window.rectangle,
                "on_grid": on_grid,
                "image_size": [image["width"], image["height"]],
                "text": image["text"],
                "parts": window.parts,
                "boxes": [_tile_box(box) for box in shown],
            }


def _tile_box(box: BoxRow) -> TileBox:
    return {**geometry.Box.of_row(box).columns, "painted": None, "box_id": box["box_id"]}
