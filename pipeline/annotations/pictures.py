"""An image with its boxes, as an export format is given it to write."""

from collections.abc import Sequence
from dataclasses import dataclass

from aoi.pipeline.catalog.listing import stem_of
from aoi.pipeline.geometry.boxes import Box

IGNORE_CLASS = "__ignore__"  # as LabelMe names it
SCORE_DIGITS = 7  # decimals, which is about the precision of a model's float32


@dataclass(frozen=True)
class Picture:
    """An image or a tile. `name` is its path within the export's image folder."""

    name: str
    width: int
    height: int
    split: str | None
    boxes: list[Box]
    scores: list[float] | None = None  # one for each box, if the boxes are predictions
    ignored: Sequence[Box] = ()  # regions to leave out; IGNORE_CLASS labels those of any class

    @property
    def boxes_with_scores(self) -> list[tuple[Box, float | None]]:
        """Each box with its score, which is None for a label."""
        if self.scores is None:
            return [(box, None) for box in self.boxes]
        return list(zip(self.boxes, self.scores, strict=True))

    @property
    def shapes(self) -> list[tuple[Box, float | None, bool]]:
        """(box, score, is_ignored) for each box, and then for each ignored region."""
        boxes = [(box, score, False) for box, score in self.boxes_with_scores]
        return [*boxes, *((region, None, True) for region in self.ignored)]

    @property
    def stem(self) -> str:
        """`name` without its extension."""
        return stem_of(self.name)


def with_ignore_class(classes: Sequence[str], pictures: Sequence[Picture]) -> list[str]:
    """`classes`, followed by IGNORE_CLASS if a picture has such a region."""
    return list(dict.fromkeys([*classes, *(box.label for p in pictures for box in p.ignored)]))


def format_number(value: float, digits: int = 3) -> str:
    """A number with at most `digits` decimals and no trailing zeros: 12, not 12.000."""
    return f"{value:.{digits}f}".rstrip("0").rstrip(".")


def by_split(pictures: Sequence[Picture]) -> dict[str, list[Picture]]:
    """Group pictures by their split. Those with none are left out."""
    splits = sorted({picture.split for picture in pictures if picture.split})
    return {split: [p for p in pictures if p.split == split] for split in splits}


def exported_name(image: str) -> str:
    """An image's path within an export's image folder.

    Ultralytics finds labels by replacing the last `images` in a path, which must be the export's.
    White space at the start goes too, since a CSV cell or a line of a list cannot keep it.
    """
    return "/".join(part for part in image.split("/") if part != "images").lstrip()
