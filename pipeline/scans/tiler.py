"""Tiles many images, doing only those whose shard is not there yet."""

import base64
import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from aoi.pipeline import cache, files
from aoi.pipeline.errors import Finding, InputError
from aoi.pipeline.params import TileParams
from aoi.pipeline.rows import AlignmentRow, ImageRow, JsonObject, TileRow
from aoi.pipeline.scans import shards
from aoi.pipeline.scans.preparation import StoredImage
from aoi.pipeline.task import Task
from aoi.pipeline.workers import Workers

_BINARY_COLUMNS = ("warp", "look", "marks")
_REFUSED = "refused"


@dataclass(frozen=True)
class Tiled:
    """Rows for the `tiles` and `alignments` tables, and the images that were refused."""

    tiles: list[TileRow]
    alignments: list[AlignmentRow]
    findings: list[Finding]
    fresh: int  # how many images had to be tiled


@dataclass(frozen=True)
class _Batch:
    """The images of one shard. The keys are hashes of all that the shards' content comes from."""

    images: list[ImageRow]
    key: str
    template_key: str  # empty if the images have no template


@dataclass(frozen=True)
class _Job:
    task: Task
    params: TileParams
    raw: Path
    folder: Path
    batch: _Batch
    stores_template: bool  # true for one job of each template


def pair_key(image: ImageRow, tile_settings: JsonObject) -> str:
    """A hash of all the data that an image's tiles come from."""
    return files.hash_values(image["hash"], image["template_hash"], tile_settings)


def tile_images(
    images: Sequence[ImageRow],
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
    settings, batches = params.identity, []
    is_drawn = functools.cache(task.preparation.is_drawn_for_each_image)
    for rows in _group_into_shards(images, task.preparation.images_per_shard):
        key = files.hash_values([pair_key(row, settings) for row in rows], code)
        template, name = rows[0]["template_hash"], rows[0]["template"]
        if name and is_drawn(raw / name):
            template = files.hash_values(template, key)
        template_key = files.hash_values(template, settings, code) if template else ""
        batches.append(_Batch(rows, key, template_key))
    done, fresh = cache.intact_results(folder, hash_of), 0
    by_template = sorted(batches, key=lambda batch: batch.template_key)
    # A refused scan stores no template, so another of that template does in a further round.
    while todo := _missing(by_template, done):
        jobs = [_Job(task, params, raw.absolute(), folder.absolute(), *each) for each in todo]
        pixels = sum(row["width"] * row["height"] for job in jobs for row in job.batch.images)
        fresh += sum(len(job.batch.images) for job in jobs if job.batch.key not in done)
        for names in workers.map(_write_shard, jobs, "tile", pixels):
            done |= names

    tiles: list[TileRow] = []
    alignments: list[AlignmentRow] = []
    findings = []
    for batch in batches:
        shard, template_shard = done[batch.key], done.get(batch.template_key)
        for row, stored in zip(batch.images, _decode(shards.read_notes(folder / shard))):
            image = row["image"]
            if isinstance(stored, str):
                check = task.preparation.refusal_check
                findings.append(Finding("error", check, image, stored, image=image))
                continue
            tiles += [
                {**tile, "image": image, "scan_shard": shard, "template_shard": template_shard}
                for tile in stored.tiles
            ]
            alignments.append({**stored.alignment, "image": image, "pair": pair_key(row, settings)})
    keys = {key for batch in batches for key in (batch.key, batch.template_key)}
    cache.prune(folder, {done[key] for key in keys & done.keys()})
    return Tiled(tiles, alignments, findings, fresh)


def _missing(batches: list[_Batch], done: dict[str, str]) -> list[tuple[_Batch, bool]]:
    """The batches to tile, each with whether it is to store its template too."""
    todo: dict[str, tuple[_Batch, bool]] = {}
    stored = {*done, ""}
    for batch in batches:
        is_due = batch.key not in done or batch.template_key not in stored
        if is_due and batch.key not in todo and not done.get(batch.key, "").startswith(_REFUSED):
            todo[batch.key] = batch, batch.template_key not in stored
            stored.add(batch.template_key)
    return list(todo.values())


def _group_into_shards(images: Sequence[ImageRow], mean_size: int) -> list[list[ImageRow]]:
    """Content-defined chunking: the images' own hashes say where a shard ends.

    So a new image changes one shard, and the shards do not depend on the order of arrival.
    """
    groups: list[list[ImageRow]] = [[]]
    for image in images:
        groups[-1].append(image)
        if int(image["hash"][:8], 16) % mean_size == 0:
            groups.append([])
    return [group for group in groups if group]


def _write_shard(job: _Job) -> dict[str, str]:
    """Tile one batch, and return the file names of the new shards by key."""
    batch = job.batch
    results: list[StoredImage | str] = []
    with shards.ShardWriter(job.folder) as scans, shards.ShardWriter(job.folder) as templates:
        writer = shards.PairWriter(scans, templates, job.params.encoding)
        for row in batch.images:
            template = job.raw / row["template"] if row["template"] else None
            try:
                results.append(
                    job.task.preparation.store(job.raw / row["image"], template, job.params, writer)
                )
            except InputError as error:
                results.append(str(error))
        if any(isinstance(result, str) for result in results):
            # Under a name that is never looked for: the cause may be gone by the next run.
            return {batch.key: scans.publish(_REFUSED + batch.key, _encode(results))}
        names = {}
        if job.stores_template:
            names[batch.template_key] = templates.publish(batch.template_key)
        return names | {batch.key: scans.publish(batch.key, _encode(results))}


def _encode(results: list[StoredImage | str]) -> bytes:
    """A shard's notes: for each image its rows, or the reason why it was refused."""
    notes = [r if isinstance(r, str) else {**r.alignment, "tiles": r.tiles} for r in results]
    return json.dumps(notes, default=lambda data: base64.b64encode(data).decode()).encode()


def _decode(text: bytes) -> list[StoredImage | str]:
    results: list[StoredImage | str] = []
    for notes in json.loads(text):
        if not isinstance(notes, str):
            notes |= {key: base64.b64decode(notes[key]) for key in _BINARY_COLUMNS if key in notes}
            notes = StoredImage(tiles=notes.pop("tiles"), alignment=notes)
        results.append(notes)
    return results
