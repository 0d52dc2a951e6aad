"""Tiles as a view of the labels, and the list of all that training may see."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from aoi.pipeline import boxes as geometry
from aoi.pipeline import tables
from aoi.pipeline.boxes import XYXY, corners_of
from aoi.pipeline.scans.tiling import extra_windows
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.splits import SCORED_STATES
from aoi.pipeline.tasks import Task

_PART = ("x", "y", "scan", "template")


def by_image(table: pd.DataFrame | Sequence[dict]) -> dict[str, list[dict]]:
    rows = defaultdict(list)
    for row in tables.records(table) if isinstance(table, pd.DataFrame) else table:
        rows[row["image"]].append(row)
    return rows


def grid_of(tiles: Sequence[dict]) -> np.ndarray:
    return np.array([[t["x"], t["y"], t["x"] + t["width"], t["y"] + t["height"]] for t in tiles])


def project(boxes: Sequence[dict], warp: Warp, windows: np.ndarray) -> list[list[dict]]:
    """For each window of the template, the raw-image `boxes` that it shows, in its own pixels.

    A cut box keeps its full extent, so that whoever uses it can tell how much is missing.
    """
    frame = np.array([0, 0, *warp.size])
    moved = geometry.intersection(warp.boxes_to_template(corners_of(boxes)), frame)
    shown: list[list[dict]] = [[] for _ in windows]
    for window, box in zip(*geometry.overlapping(windows, moved)):
        own = geometry.shifted(moved[box], *-windows[window, :2]).round(3)
        shown[window].append(boxes[box] | dict(zip(XYXY, own.tolist())))
    return shown


def window_of(window: np.ndarray, tiles: Sequence[dict], grid: np.ndarray) -> dict:
    """Any rectangle of the template, with the `parts` from which a TileStore stitches it."""
    x, y, right, bottom = window.tolist()
    under = np.flatnonzero(geometry.areas(geometry.intersection(grid, window)))
    parts = [{key: tiles[number][key] for key in _PART} for number in under.tolist()]
    return {"x": x, "y": y, "width": right - x, "height": bottom - y, "parts": parts}


def whole_window(tiles: Sequence[dict]) -> dict:
    """All of an image's tiles as one window."""
    grid = grid_of(tiles)
    window = np.concatenate([grid[:, :2].min(0), grid[:, 2:].max(0)])
    return window_of(window, [tile | tile.get("parts", [{}])[0] for tile in tiles], grid)


def boxes_within(tiles: Sequence[dict]) -> list[dict]:
    """Each box of one image's rows of `trainset` once, in the pixels of the whole."""
    found = {}
    for tile in tiles:
        corners = geometry.shifted(corners_of(tile["boxes"]), tile["x"], tile["y"]).round(3)
        for box, edges in zip(tile["boxes"], corners.tolist()):
            found[box["label"], *edges] = box | dict(zip(XYXY, edges))
    return list(found.values())


def views(tiles: Sequence[dict], boxes: Sequence[dict], warp: Warp) -> Iterator[dict]:
    """One scan's tiles with their boxes, then a stitched window for each box that all seams cut."""
    grid = grid_of(tiles)
    windows = np.concatenate([grid, extra_windows(grid, warp.boxes_to_template(corners_of(boxes)))])
    for number, (window, shown) in enumerate(zip(windows, project(boxes, warp, windows))):
        on_grid = number < len(grid)
        own = window_of(window, *(([tiles[number]], window[None]) if on_grid else (tiles, grid)))
        yield own | {"on_grid": on_grid, "boxes": shown}


def select_trainset(
    images: pd.DataFrame,
    tiles: pd.DataFrame,
    alignments: pd.DataFrame,
    labels: pd.DataFrame,
    boxes: pd.DataFrame,
    splits: pd.DataFrame,
    *,
    task: Task,
) -> pd.DataFrame:
    """The `trainset` table. Nothing in it depends on a test image or an unlabelled one.

    The exception is a line with no labelled defect to learn from. There the templates stand in,
    as rows whose state is `template`, for synthesis to paint on.
    """
    known = labels.merge(splits, on="image").merge(alignments[["image", "warp"]], on="image")
    known = known.merge(images[["image", "hash"]], on="image")
    usable = known[known["split"].isin(["train", "val"])]
    chosen = usable[usable["state"].isin(SCORED_STATES)]
    tiles_of, boxes_of = (by_image(t[t["image"].isin(chosen["image"])]) for t in (tiles, boxes))
    rows = []
    for image in tables.records(chosen):
        name = image["image"]
        about = {key: image[key] for key in ("image", "hash", "split", "state")}
        seen = views(tiles_of[name], boxes_of[name], Warp.from_bytes(image["warp"]))
        rows += [about | view for view in seen]
    if task.has_templates and not any(row["boxes"] for row in rows if row["split"] == "train"):
        rows += _template_rows(tiles, known if usable.empty else usable)
    return tables.from_rows(rows, tables.TRAINSET)


def _template_rows(tiles: pd.DataFrame, images: pd.DataFrame) -> list[dict]:
    own = tiles.merge(images[["image", "split"]], on="image").drop_duplicates("template")
    rows = [
        tile
        | {"state": "template", "on_grid": True, "boxes": []}
        | {"parts": [{key: tile[key] for key in _PART} | {"scan": tile["template"]}]}
        for tile in tables.records(own)
    ]
    if {row["split"] for row in rows} == {"train", "val"}:
        return rows
    # One design serves every split. Val's synthetic defects still differ from train's.
    return [row | {"split": split} for split in ("train", "val") for row in rows]
