"""Tiles a dataset's images into shards, skipping the shards that are up to date."""

import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import TileParams
from aoi.pipeline.schema.rows import AlignmentNotes, JsonObject, TileNotes
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system import cache, files
from aoi.pipeline.system.errors import Finding, InputError
from aoi.pipeline.system.workers import Workers
from aoi.pipeline.tiles import shards

IMAGE_COLUMNS = "image", "template", "hash", "template_hash", "width", "height"  # of `images`
_REFUSED = "refused"
_SHARDS_AT_A_TIME = 256
# A shard's notes. For each image: its rows of `alignments` and `tiles`, or why it was refused.
_NOTES = pa.schema(
    {
        "alignment": pa.struct(map(tables.ALIGNMENTS.field, AlignmentNotes.__annotations__)),
        "tiles": pa.list_(pa.struct(map(tables.TILES.field, TileNotes.__annotations__))),
        "refusal": pa.string(),
    }
)


class _Image(NamedTuple):
    name: str
    template: str | None
    pair: str  # see `pair_keys`


@dataclass(frozen=True)
class _ShardBatch:
    """The images of one shard. `key` and `template_key` are the cache keys of its two files."""

    images: list[_Image]
    pixels: int
    key: str
    template_key: str  # empty if the images have no template


@dataclass(frozen=True)
class Tiled:
    """The result of `tile_images`. It reads the tables from the shards' notes, a part at a time."""

    folder: Path
    batches: Sequence[_ShardBatch]
    shard_names: dict[str, str]  # by key
    fresh: int  # how many images had to be tiled
    refusal_check: str

    @property
    def findings(self) -> list[Finding]:
        """An error for each image that was refused."""
        refused = [b for b in self.batches if self.shard_names[b.key].startswith(_REFUSED)]
        return [
            Finding("error", self.refusal_check, row["image"], row["refusal"], image=row["image"])
            for part in self._notes(refused)
            for row in part.select(["image", "refusal"]).drop_null().to_pylist()
        ]

    def alignments(self) -> Iterator[pa.Table]:
        """The parts of the table `alignments`."""
        for part in self._notes(self.batches):
            part = part.filter(part["refusal"].is_null())
            yield _as_table(part["alignment"], part, tables.ALIGNMENTS)

    def tiles(self) -> Iterator[pa.Table]:
        """The parts of the table `tiles`."""
        for part in self._notes(self.batches):
            owners = pc.list_parent_indices(part["tiles"])
            names = part.select(["image", "scan_shard", "template_shard"]).take(owners)
            yield _as_table(pc.list_flatten(part["tiles"]), names, tables.TILES)

    def _notes(self, batches: Sequence[_ShardBatch]) -> Iterator[pa.Table]:
        """Yield tables with a row for each image: its notes, name, pair key and shards."""
        for start in range(0, len(batches), _SHARDS_AT_A_TIME):
            some = batches[start : start + _SHARDS_AT_A_TIME]
            scans = [self.shard_names[batch.key] for batch in some]
            notes = pa.Table.from_batches(_decode(self.folder / shard) for shard in scans)
            sizes = [len(batch.images) for batch in some]
            templates = [self.shard_names.get(batch.template_key) for batch in some]
            columns = {
                "image": [image.name for batch in some for image in batch.images],
                "pair": [image.pair for batch in some for image in batch.images],
                "scan_shard": np.repeat(np.array(scans, object), sizes),
                "template_shard": np.repeat(np.array(templates, object), sizes),
            }
            for name, values in columns.items():
                notes = notes.append_column(name, pa.array(values, pa.string()))
            yield notes.combine_chunks()


@dataclass(frozen=True)
class _Job:
    task: Task
    params: TileParams
    raw: Path
    folder: Path
    batch: _ShardBatch
    stores_template: bool  # true for one job of each template


def pair_keys(images: pd.DataFrame, tile_settings: JsonObject) -> pd.Series:
    """For each of `images`, a hash of its content, its template's content and the tile settings."""
    keys, hashes = np.empty(len(images), object), images["hash"].to_numpy(object)
    for template, places in images.groupby(images["template_hash"].fillna("")).indices.items():
        keys[places] = files.hash_each(hashes[places], template or None, tile_settings)
    return pd.Series(keys, images.index, object)


def tile_images(
    images: pd.DataFrame,
    raw: Path,
    folder: Path,
    params: TileParams,
    task: Task,
    *,
    code: str,
    workers: Workers,
    hash_of: Callable[[Path], str] = files.hash_file,
) -> Tiled:
    """Bring the shards in `folder` up to date with `images`, and delete those that are stale.

    `code` is a hash of the code that makes them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    batches = _batches(images, raw, params, task, code)
    done, fresh = cache.intact_results(folder, hash_of), 0
    by_template = sorted(batches, key=lambda batch: batch.template_key)
    # A refused scan does not store its template, so the next round has another scan store it.
    while todo := _missing(by_template, done):
        jobs = [_Job(task, params, raw.absolute(), folder.absolute(), *each) for each in todo]
        pixels = sum(job.batch.pixels for job in jobs)
        fresh += sum(len(job.batch.images) for job in jobs if job.batch.key not in done)
        for names in workers.map(_write_shard, jobs, "tile", pixels):
            done |= names
    keys = {key for batch in batches for key in (batch.key, batch.template_key)}
    cache.prune(folder, {done[key] for key in keys & done.keys()})
    return Tiled(folder, batches, done, fresh, task.preparation.refusal_check)


def _missing(batches: list[_ShardBatch], done: dict[str, str]) -> list[tuple[_ShardBatch, bool]]:
    """The batches to tile, each with whether it is to store its template too."""
    todo: dict[str, tuple[_ShardBatch, bool]] = {}
    stored = {*done, ""}
    for batch in batches:
        is_due = batch.key not in done or batch.template_key not in stored
        if is_due and batch.key not in todo and not done.get(batch.key, "").startswith(_REFUSED):
            todo[batch.key] = batch, batch.template_key not in stored
            stored.add(batch.template_key)
    return list(todo.values())


def _batches(
    images: pd.DataFrame, raw: Path, params: TileParams, task: Task, code: str
) -> list[_ShardBatch]:
    """Group the images into shards by content-defined chunking.

    A shard ends at each image whose hash is divisible by `images_per_shard`. So a new image changes
    one shard, and the shards do not depend on the order of arrival.
    """
    settings, mean_size, batches = params.identity, task.preparation.images_per_shard, []
    is_drawn = functools.cache(task.preparation.is_drawn_for_each_image)
    hashes = enumerate(images["hash"].tolist(), 1)
    ends = {end for end, content in hashes if int(content[:8], 16) % mean_size == 0}
    names, templates, template_hashes = (
        images[column].to_numpy(object, na_value=None)
        for column in ("image", "template", "template_hash")
    )
    every = list(map(_Image, names, templates, pair_keys(images, settings)))
    pixels = images["width"].to_numpy(np.int64) * images["height"].to_numpy(np.int64)
    for start, end in pairwise(sorted({0, *ends, len(images)})):
        key = files.hash_values([image.pair for image in every[start:end]], code)
        template, name = template_hashes[start], templates[start]
        if name and is_drawn(raw / name):
            template = files.hash_values(template, key)
        template_key = files.hash_values(template, settings, code) if template else ""
        batches.append(
            _ShardBatch(every[start:end], int(pixels[start:end].sum()), key, template_key)
        )
    return batches


def _write_shard(job: _Job) -> dict[str, str]:
    """Tile one batch, and return the file names of the new shards by key."""
    batch = job.batch
    results: list[JsonObject] = []
    with shards.ShardWriter(job.folder) as scans, shards.ShardWriter(job.folder) as templates:
        writer = shards.PairWriter(scans, templates, job.params.encoding)
        for image in batch.images:
            template = job.raw / image.template if image.template else None
            try:
                stored = job.task.preparation.store(
                    job.raw / image.name, template, job.params, writer
                )
                results.append({"alignment": stored.alignment, "tiles": stored.tiles})
            except InputError as error:
                results.append({"refusal": str(error)})
        if any("refusal" in result for result in results):
            # The prefix makes the next run miss the cache and retry, since the cause may be gone.
            return {batch.key: scans.publish(_REFUSED + batch.key, _encode(results))}
        names = {}
        if job.stores_template:
            names[batch.template_key] = templates.publish(batch.template_key)
        return names | {batch.key: scans.publish(batch.key, _encode(results))}


def _encode(notes: list[JsonObject]) -> bytes:
    return zlib.compress(pa.RecordBatch.from_pylist(notes, _NOTES).serialize(), 1)


def _decode(shard: Path) -> pa.RecordBatch:
    return pa.ipc.read_record_batch(pa.py_buffer(zlib.decompress(shards.read_notes(shard))), _NOTES)


def _as_table(notes: pa.ChunkedArray, names: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns: from the fields of `notes` where it has them, and else from `names`."""
    fields = pa.Table.from_struct_array(notes.combine_chunks())
    columns = [(fields if name in fields.column_names else names)[name] for name in schema.names]
    return pa.Table.from_arrays(columns, schema=schema)
