"""A dataset as it is now, from its raw files and corrections, before or after `dvc repro`."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.annotations.raw_folder import RawFolder, read_raw_folder
from aoi.pipeline.audit.checks import audit
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import (
    INHERITED_FILE,
    MANIFEST_FILE,
    read_image_hashes,
    read_model_manifest,
)
from aoi.pipeline.schema.rows import ImageRow, TileRow
from aoi.pipeline.splits.assignment import Duplicates, assign_splits, check_usable
from aoi.pipeline.system.errors import Finding, InputError
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.tiler import pair_keys, tile_images
from aoi.project.dataset import Dataset
from aoi.project.guards import raw_guard
from aoi.stages import ingest
from aoi.stages.annotate import stop_on_bad_corrections
from aoi.stages.split import duplicates_in


class Tiling(NamedTuple):
    """The tables of the stage `tile`, and an error for each scan that it refuses."""

    tiles: pd.DataFrame
    alignments: pd.DataFrame
    refused: list[Finding]


class Current:
    """The tables that the stages up to `split` would write now, computed in memory.

    Bad files do not raise: they are in `findings`, `unread_corrections` and `conflicts`. Stored
    tiles and predictions are reused for the images that have not changed.
    """

    def __init__(self, dataset: Dataset, scratch: Path, folder: RawFolder | None = None) -> None:
        self.dataset, self._scratch, params = dataset, scratch, dataset.params
        self.corrections, self.unread_corrections = read_corrections(dataset.corrections)
        if folder is None:
            raw_guard.verify(dataset)
            with ingest.file_info_cache(dataset) as describe:
                folder = read_raw_folder(dataset.raw, params, self.corrections, describe=describe)
        self.folder = folder
        self.images, self.findings = folder.images, folder.findings
        done = self.folder.annotations
        self.labels, self.boxes = done.labels, done.boxes
        self.corrected, self.conflicts = done.corrected, done.conflicts

    @cached_property
    def rows(self) -> list[ImageRow]:
        """The rows of `images`."""
        return tables.records(self.images, ImageRow)

    @cached_property
    def duplicates(self) -> Duplicates:
        """The duplicate images, and the groups of images of one board design."""
        return duplicates_in(self.dataset, self.images)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """The table `splits`."""
        return assign_splits(self.images, self.labels, self.dataset.params.split, self.duplicates)

    def stop_on_errors(self, *, allow_conflicts: bool = False) -> None:
        """Fail with every bad file, as `dvc repro` would."""
        self.dataset.stop_on_errors([f for f in self.findings if f.severity == "error"])
        stop_on_bad_corrections(
            self.dataset, self.unread_corrections, [] if allow_conflicts else self.conflicts
        )

    @cached_property
    def tiled(self) -> Tiling:
        """The stored tiles of unchanged images, plus new ones cut into the scratch folder."""
        return self._tile(self.dataset.read_alignments)

    def thumbnails(self) -> dict[str, bytes]:
        """Each image's thumbnail: the column `look` of `alignments`."""
        alignments = self._tile(partial(self.dataset.read, tables.ALIGNMENTS)).alignments
        return dict(zip(alignments["image"], alignments["look"]))

    def tile_store(self, tiles: pd.DataFrame) -> TileStore:
        """The pixels of some rows of `tiled.tiles`."""
        is_new = tables.is_in(tiles["scan_shard"], os.listdir(self._scratch))
        stored, new = (tables.each_record(tiles[mask], TileRow) for mask in (~is_new, is_new))
        return self.dataset.tile_store(stored).index(self._scratch, new)

    def _tile(self, read_alignments: Callable[[], pd.DataFrame]) -> Tiling:
        dataset, images = self.dataset, self.images
        tiles, alignments = (tables.from_rows([], s) for s in (tables.TILES, tables.ALIGNMENTS))
        if all(dataset.table_path(s).exists() for s in (tables.TILES, tables.ALIGNMENTS)):
            alignments, tiles = self._still_valid(read_alignments()), dataset.read(tables.TILES)
            tiles = tiles[tables.is_in(tiles["image"], alignments["image"])]
        refused = [finding.file for finding in self.findings if finding.severity == "error"]
        is_bad = tables.is_in(images["image"], refused) | tables.is_in(images["template"], refused)
        fresh = tile_images(
            images[~is_bad & ~tables.is_in(images["image"], alignments["image"])],
            dataset.raw,
            self._scratch,
            dataset.params.tile,
            dataset.task,
            code="",
            workers=dataset.workers("tile"),
        )
        new_tiles = tables.joined(fresh.tiles(), tables.TILES)
        new_alignments = tables.joined(fresh.alignments(), tables.ALIGNMENTS)
        return Tiling(
            pd.concat([tiles, new_tiles], ignore_index=True),
            pd.concat([alignments, new_alignments], ignore_index=True),
            fresh.findings,
        )

    @cached_property
    def without_predictions(self) -> Results:
        """`Results` with the labels and no predictions, to hold those of another tool."""
        nothing = tables.from_rows([], tables.PREDICTIONS)
        return Results(
            self.images, self.labels, self.boxes, self.splits, nothing, 1, self.dataset.task
        )

    @cached_property
    def results(self) -> Results | None:
        """The model's stored results, for the images that have not changed since `predict`.

        None if there is no model, or it has not predicted yet, or it names a class that is gone.
        """
        needed = (tables.PREDICTIONS, tables.INSPECTIONS)
        if not all(
            p.exists()
            for p in (self.dataset.model / MANIFEST_FILE, *map(self.dataset.table_path, needed))
        ):
            return None
        predictions, inspections = map(self.dataset.read, needed)
        manifest = read_model_manifest(self.dataset.model)
        has_made_them = inspections["key"].str.startswith(manifest.behaviour).all()
        if not has_made_them or not set(manifest.classes) <= set(
            self.dataset.params.annotate.classes
        ):
            return None
        inspections = self._still_valid(inspections)
        predictions = predictions[tables.is_in(predictions["image"], inspections["image"])]
        return replace(
            self.without_predictions,
            images=self.images[tables.is_in(self.images["image"], inspections["image"])],
            predictions=predictions,
            threshold=manifest.threshold,
            inspections=inspections,
            inherited=read_image_hashes(self.dataset.model, INHERITED_FILE),
        )

    def audit(self, results: Results | None = None) -> list[Finding]:
        """All findings of the audit. Labels are checked against `results`, or the stored ones."""
        splits = self.splits  # first, since the search for copies needs much memory for a while
        tiles, alignments, refused = self.tiled
        within_raw = f"../../corrections/{self.dataset.name}/"
        earlier = [
            *self.findings,
            *refused,
            *(
                replace(f, file=within_raw + f.file)
                for f in self.unread_corrections + self.conflicts
            ),
        ]
        try:
            check_usable(
                self.images,
                self.labels,
                self.boxes,
                splits,
                self.dataset.params.split,
                self.dataset.task,
            )
        except InputError as error:
            earlier.append(Finding.of_error("split", ".", error))
        return audit(
            task=self.dataset.task,
            images=self.images,
            labels=self.labels,
            boxes=self.boxes,
            splits=splits,
            tiles=tiles,
            alignments=alignments,
            split_params=self.dataset.params.split,
            results=results or self.results,
            earlier=earlier,
        )

    def _still_valid(self, table: pd.DataFrame) -> pd.DataFrame:
        keys = pair_keys(self.images, self.dataset.params.tile.identity).astype("str")
        return table[tables.is_in(table["pair"] + table["image"], keys + self.images["image"])]


@contextmanager
def current(dataset: Dataset, folder: RawFolder | None = None) -> Iterator[Current]:
    """The dataset as it is now, with a scratch folder that lasts as long as the block.

    Pass `folder` if the raw folder has just been read, to skip reading it again.
    """
    with tempfile.TemporaryDirectory(prefix="aoi-") as scratch:
        yield Current(dataset, Path(scratch), folder)
