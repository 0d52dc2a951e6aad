"""Tiles many scans, doing only those whose shard is not there yet."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline import cache, files
from pipeline.errors import Finding, InputError
from pipeline.params import TileParams
from pipeline.scans import shards
from pipeline.scans.pairs import align_files
from pipeline.scans.survey import Survey
from pipeline.workers import Workers

_BINARY = ("warp", "look", "marks")


@dataclass(frozen=True)
class Tiled:
    """Rows for the `tiles` and `alignments` tables, and the scans that were refused."""

    tiles: list[dict]
    alignments: list[dict]
    findings: list[Finding]
    fresh: int


@dataclass(frozen=True)
class _Job:
    scan: Path
    template: Path
    folder: Path
    key: str
    template_key: str | None  # set for the one job that stores this template's tiles
    params: TileParams


def pair_key(image: dict) -> str:
    return files.hash_values(image["hash"], image["template_hash"])


def tile_images(
    images: list[dict],
    raw: Path,
    folder: Path,
    params: TileParams,
    *,
    code: str,
    workers: Workers,
    hash_of: Callable[[Path], str] = files.hash_file,
) -> Tiled:
    """Bring `folder` up to date with rows of the `images` table, and prune what is stale."""
    folder.mkdir(parents=True, exist_ok=True)
    recipe = params.model_dump(), code
    keys = [
        (files.hash_values(pair_key(row), recipe), files.hash_values(row["template_hash"], recipe))
        for row in images
    ]
    done = cache.intact_results(folder, hash_of)
    jobs: dict[str, _Job] = {}
    stored, pixels = set(done), 0
    for row, (key, template_key) in sorted(zip(images, keys), key=lambda pair: pair[1][1]):
        if key not in jobs and (key not in done or template_key not in stored):
            mine = None if template_key in stored else template_key
            stored.add(template_key)
            paths = (raw.absolute() / row["image"], raw.absolute() / row["template"])
            jobs[key] = _Job(*paths, folder.absolute(), key, mine, params)
            pixels += row["width"] * row["height"]

    refusals = {}
    for key, outcome in zip(jobs, workers.map(_tile_scan, list(jobs.values()), "tile", pixels)):
        if isinstance(outcome, str):
            refusals[key] = outcome
        else:
            done |= outcome

    tiles, alignments, findings = [], [], []
    for row, (key, template_key) in zip(images, keys):
        image = row["image"]
        if key in refusals:
            findings.append(Finding("error", "registration", image, refusals[key], image=image))
            continue
        notes = json.loads(shards.read_notes(folder / done[key]))
        where = {"image": image, "scan_shard": done[key], "template_shard": done.get(template_key)}
        tiles += [tile | where for tile in notes.pop("tiles")]
        notes |= {name: base64.b64decode(notes[name]) for name in _BINARY}
        alignments.append(notes | {"image": image, "pair": pair_key(row)})
    cache.prune(folder, {done[key] for pair in keys for key in pair if key in done})
    return Tiled(tiles, alignments, findings, len(jobs))


def _tile_scan(job: _Job) -> dict[str, str] | str:
    """The names of the new shards by key, or why the scan is refused."""
    try:
        aligned = align_files(job.scan, job.template)
    except InputError as error:
        return str(error)
    survey, params, names = Survey(aligned), job.params, {}
    with shards.ShardWriter(job.folder) as scans, shards.ShardWriter(job.folder) as templates:
        for tile in aligned.tiles(params.size, params.overlap, params.binarise):
            row = survey.add(tile)
            row["scan"] = scans.add(tile.scan, params.binarise)
            row["template"] = templates.add(tile.template, params.binarise)
        notes: dict[str, Any] = survey.fit() | survey.appearance()
        notes |= {"warp": aligned.warp.to_bytes(), "tiles": survey.tiles}
        notes |= {name: base64.b64encode(notes[name]).decode() for name in _BINARY}
        if job.template_key:
            names[job.template_key] = templates.publish(job.template_key)
        names[job.key] = scans.publish(job.key, json.dumps(notes).encode())
    return names
