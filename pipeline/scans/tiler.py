"""Tiles many images, doing only those whose shard is not there yet."""

import base64
import importlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aoi.pipeline import cache, files
from aoi.pipeline.errors import Finding, InputError
from aoi.pipeline.params import GridParams, RegionParams
from aoi.pipeline.scans import shards
from aoi.pipeline.tasks import Task
from aoi.pipeline.workers import Workers

_BINARY = ("warp", "look", "marks")
_REFUSED = "refused"
_FRAMES_PER_SHARD = 64  # on average


@dataclass(frozen=True)
class Tiled:
    """Rows for the `tiles` and `alignments` tables, and the scans that were refused."""

    tiles: list[dict]
    alignments: list[dict]
    findings: list[Finding]
    fresh: int


@dataclass(frozen=True)
class _Job:
    """One shard."""

    cutting: str
    images: list[Path]
    template: Path | None
    folder: Path
    key: str
    template_key: str | None  # set for the one job that stores this template's tiles
    params: GridParams | RegionParams


def pair_key(image: dict, cutting: dict) -> str:
    """Of all that an image's tiles come from. `cutting` is the parameters of `tile`."""
    return files.hash_values(image["hash"], image["template_hash"], cutting)


def tile_images(
    images: list[dict],
    raw: Path,
    folder: Path,
    params: GridParams | RegionParams,
    task: Task,
    *,
    code: str,
    workers: Workers,
    hash_of: Callable[[Path], str] = files.hash_file,
) -> Tiled:
    """Bring `folder` up to date with rows of the `images` table, and prune what is stale."""
    folder.mkdir(parents=True, exist_ok=True)
    cutting, raw = params.model_dump(), raw.absolute()
    batches = _batches(images) if task.by_verdict else [[row] for row in images]
    keys = [
        (
            files.hash_values([pair_key(row, cutting) for row in rows], code),
            files.hash_values(rows[0]["template_hash"], cutting, code)
            if task.has_templates
            else "",
        )
        for rows in batches
    ]
    done, fresh = cache.intact_results(folder, hash_of), 0
    by_template = sorted(zip(batches, keys), key=lambda pair: pair[1][1])
    # A refused scan stores no template, so another of that template does in a further round.
    while todo := _missing(by_template, done):
        jobs = [
            _Job(
                task.cutting,
                [raw / row["image"] for row in rows],
                rows[0]["template"] and raw / rows[0]["template"],
                folder.absolute(),
                key,
                template_key,
                params,
            )
            for key, (rows, template_key) in todo.items()
        ]
        pixels = sum(row["width"] * row["height"] for rows, _ in todo.values() for row in rows)
        fresh += sum(len(job.images) for job in jobs if job.key not in done)
        for names in workers.map(_write_shard, jobs, "tile", pixels):
            done |= names

    tiles, alignments, findings = [], [], []
    for rows, (key, template_key) in zip(batches, keys):
        for row, notes in zip(rows, json.loads(shards.read_notes(folder / done[key]))):
            image = row["image"]
            if isinstance(notes, str):
                check = "registration" if task.has_templates else "unreadable-image"
                findings.append(Finding("error", check, image, notes, image=image))
                continue
            where = {
                "image": image,
                "scan_shard": done[key],
                "template_shard": done.get(template_key),
            }
            tiles += [tile | where for tile in notes.pop("tiles")]
            notes |= {name: base64.b64decode(notes[name]) for name in _BINARY if name in notes}
            alignments.append(notes | {"image": image, "pair": pair_key(row, cutting)})
    cache.prune(folder, {done[key] for pair in keys for key in pair if key in done})
    return Tiled(tiles, alignments, findings, fresh)


def _missing(
    batches: list[tuple[list[dict], tuple[str, str]]], done: dict[str, str]
) -> dict[str, tuple[list[dict], str | None]]:
    """By key, the batches to cut. One for each template that is not stored gets its key too."""
    todo: dict[str, tuple[list[dict], str | None]] = {}
    stored = {*done, ""}
    for rows, (key, template_key) in batches:
        is_due = key not in done or template_key not in stored
        if is_due and key not in todo and not done.get(key, "").startswith(_REFUSED):
            todo[key] = rows, None if template_key in stored else template_key
            stored.add(template_key)
    return todo


def _batches(frames: list[dict]) -> list[list[dict]]:
    """Frames are too many for a file each. Their own hashes say where a shard ends, so a new
    frame changes one shard, and the shards are the same however the frames arrived.
    """
    batches: list[list[dict]] = [[]]
    for frame in frames:
        batches[-1].append(frame)
        if int(frame["hash"][:8], 16) % _FRAMES_PER_SHARD == 0:
            batches.append([])
    return [batch for batch in batches if batch]


def _write_shard(job: _Job) -> dict[str, str]:
    """The names of the new shards by key. For a refused image, the notes hold the reason."""
    cut = importlib.import_module(job.cutting).cut
    notes: list[dict | str] = []
    with shards.ShardWriter(job.folder) as scans, shards.ShardWriter(job.folder) as templates:
        writer = shards.PairWriter(scans, templates, job.params.bilevel)
        for image in job.images:
            try:
                notes.append(cut(image, job.template, job.params, writer))
            except InputError as error:
                notes.append(str(error))
        text = json.dumps(notes, default=lambda data: base64.b64encode(data).decode()).encode()
        if any(isinstance(own, str) for own in notes):
            # Under a name that is never looked for: the cause may be gone by the next run.
            return {job.key: scans.publish(_REFUSED + job.key, text)}
        names = {job.template_key: templates.publish(job.template_key)} if job.template_key else {}
        return names | {job.key: scans.publish(job.key, text)}
