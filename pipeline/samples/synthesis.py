"""Generates synthetic training samples in parallel, and stores them in shards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.schema.params import TileEncoding
from aoi.pipeline.schema.rows import Rectangle, StoredPixels, SyntheticRow, TileBox
from aoi.pipeline.system.prefetch import prefetch_map
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tiles.shards import PairWriter, ShardWriter, encode_patched
from aoi.pipeline.tiles.windows import Planes


@dataclass(frozen=True)
class SyntheticSample:
    """An edited copy of the sample `source`, whose rectangle and split it keeps."""

    source: Sample
    method: str
    boxes: Sequence[TileBox]
    planes: Planes
    changed: Rectangle | None = None  # if given, only this part differs from the source's one tile


def painted(label: str, xyxy: Sequence[float]) -> TileBox:
    """The box of an object that synthesis has painted or pasted, with `painted` set."""
    return {**Box(label, *xyxy).columns, "painted": True}


def generate(
    total: int, make: Callable[[int], SyntheticSample | None], cores: int
) -> Iterator[SyntheticSample]:
    """Yield `make(n)` for each n below `total`, computed on `cores` processes, skipping None.

    `make` must seed its random numbers with n, so that the result does not depend on `cores`.
    """
    return filter(None, progress(prefetch_map(make, range(total), cores), "synthesize", total))


def store_samples(
    samples: Iterator[SyntheticSample], folder: Path, encoding: TileEncoding
) -> list[SyntheticRow]:
    """Write the pixels to shards in `folder`, and return the rows of the `synthetic` table."""
    with ShardWriter(folder) as scans, ShardWriter(folder) as templates:
        writer = PairWriter(scans, templates, encoding)
        stored = [(s.source, s.method, s.boxes, _store(s, writer)) for s in samples]
        scan_shard, template_shard = scans.publish("scans"), templates.publish("templates")
    return [
        {
            "sample": f"synthetic-{number:06}",
            "source": source.image,
            "split": source.split,
            "method": method,
            "boxes": boxes,
            **source.window.rectangle,
            **pixels,
            "scan_shard": scan_shard,
            "template_shard": template_shard,
        }
        for number, (source, method, boxes, pixels) in enumerate(stored)
    ]


def _store(sample: SyntheticSample, writer: PairWriter) -> StoredPixels:
    if sample.changed is None:
        return writer.add(sample.planes)
    (pixels,), (base,) = sample.planes, sample.source.window.parts
    return writer.add_encoded(encode_patched(pixels, base["scan"], sample.changed))
