"""What a format is given to write."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aoi.pipeline.catalog.listing import stem_of


class Outline(NamedTuple):
    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    score: float | None = None


@dataclass(frozen=True)
class Picture:
    """An image or a tile. `name` is its path within the export's image folder."""

    name: str
    width: int
    height: int
    split: str | None
    boxes: list[Outline]

    @property
    def stem(self) -> str:
        return stem_of(self.name)


def number(value: float, digits: int = 3) -> str:
    """The shortest plain spelling: 12 and not 12.000."""
    return f"{value:.{digits}f}".rstrip("0").rstrip(".")


def by_split(pictures: Sequence[Picture]) -> dict[str, list[Picture]]:
    splits = sorted({picture.split for picture in pictures if picture.split})
    return {split: [p for p in pictures if p.split == split] for split in splits}
