"""What a model is given to learn from, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aoi.pipeline.card import Card
from aoi.pipeline.synthesis import is_synthetic

if TYPE_CHECKING:  # Arrow is slow to import, and inspection does without it
    from aoi.pipeline.scans.shards import TileStore


@dataclass(frozen=True)
class Job:
    card: Card  # what is known beforehand
    params: Any  # the dataset's, of the class that the model's task has
    rows: Sequence[dict]  # train tiles, from `trainset` and from `synthetic`
    store: "TileStore"
    checkpoint: Path
    start_from: Path | None
    cores: int = 1  # that may draw samples; the result does not depend on it

    @property
    def real_rows(self) -> list[dict]:
        return [row for row in self.rows if not is_synthetic(row)]


@dataclass(frozen=True)
class Trained:
    settings: dict = field(default_factory=dict)
    graphs: dict[str, bytes] = field(default_factory=dict)  # ONNX, by name
    weights: bytes | None = None  # to start another training from
    provenance: dict = field(default_factory=dict)
