"""Samples: the windows that training may see, with their labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.schema.rows import SyntheticRow, TileBox, TrainsetRow
from aoi.pipeline.tiles.windows import Window

TEMPLATE_STATE = "template"  # in `trainset`, of a template that stands in for a scan


@dataclass(frozen=True, slots=True)
class Sample:
    """A window of an image with its labels and split: a row of `trainset` or of `synthetic`."""

    image: str
    split: str
    origin: Literal["labelled", "template", "synthetic"]
    window: Window
    boxes: Sequence[TileBox]
    on_grid: bool = True  # false for an extra window around a box that every tile cuts
    image_hash: str | None = None
    image_size: tuple[int, int] | None = None  # width and height of the raw image
    text: str | None = None  # what is printed in it, if the user has said

    @classmethod
    def of_trainset(cls, row: TrainsetRow) -> Self:
        """The sample in a row of `trainset`."""
        window = Window(row["x"], row["y"], row["width"], row["height"], list(row["parts"]))
        size = row.get("image_size")
        return cls(
            row["image"],
            row["split"],
            "template" if row["state"] == TEMPLATE_STATE else "labelled",
            window,
            list(row["boxes"]),
            row["on_grid"],
            row["hash"],
            None if size is None else (int(size[0]), int(size[1])),
            row.get("text"),
        )

    @classmethod
    def of_synthetic(cls, row: SyntheticRow) -> Self:
        """The sample in a row of `synthetic`. Each counts as an image of its own."""
        window = Window.of_stored(row)
        return cls(row["sample"], row["split"], "synthetic", window, list(row["boxes"]))

    @property
    def is_synthetic(self) -> bool:
        """Whether synthesis made it."""
        return self.origin == "synthetic"


def in_split(samples: Iterable[Sample], split: str) -> list[Sample]:
    """The samples of one split."""
    return [sample for sample in samples if sample.split == split]


def group_by_image(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """The samples of each image, in their order."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.image].append(sample)
    return dict(groups)


def whole_window(samples: Sequence[Sample]) -> Window:
    """All the samples of one image as one window."""
    return Window.whole([sample.window for sample in samples])


def boxes_within(samples: Sequence[Sample]) -> list[TileBox]:
    """The distinct boxes of one image's samples, in the coordinates of the whole prepared image."""
    found: dict[object, TileBox] = {}
    for sample in samples:
        xyxy = geometry.shifted(geometry.corners_of(sample.boxes), sample.window.x, sample.window.y)
        for box, corners in zip(sample.boxes, xyxy.round(3).tolist()):
            # Overlapping tiles each list the box, with corners that rounding can make differ.
            key = box.get("box_id") or (box["label"], *corners)
            found.setdefault(key, geometry.moved_to(box, corners))
    return list(found.values())
