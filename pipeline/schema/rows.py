"""TypedDicts for the rows of the stored tables. docs/tables.md explains each column."""

import datetime
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

# A JSON object whose keys depend on the task or the model, such as metrics.json.
JsonObject = dict[str, Any]
Verdict = Literal["pass", "counted", "fail", "error"]
REJECTS: tuple[Verdict, ...] = ("fail", "error")  # `counted` is neither a pass nor a reject


class OfImage(TypedDict):
    """Any row that belongs to one image, which is named by its path within the raw folder."""

    image: str


class ImageRow(OfImage):
    """A row of `images`."""

    template: str | None
    date: datetime.date | None
    group: str
    width: int
    height: int
    hash: str
    template_hash: str | None
    orientation: int
    given_split: str | None
    given_verdict: str | None
    columns: Sequence[tuple[str, str]]


def text_column(image: ImageRow) -> str | None:
    """The image's manifest column `text`: its expected print, with | between lines. Or None."""
    return next((cell for name, cell in image["columns"] if name.casefold() == "text"), None)


class LabelRow(OfImage):
    """A row of `labels`."""

    state: str
    verdict: str | None
    source: str | None
    text: NotRequired[str | None]
    ignored: NotRequired[Sequence["BoxColumns"] | None]  # regions; label "" means any class


class SplitRow(OfImage):
    """A row of `splits`."""

    split: str | None
    seen_group: bool
    copy_of: NotRequired[str | None]
    design: NotRequired[str | None]
    moved_from: NotRequired[str | None]


class LabelledImage(ImageRow, LabelRow, SplitRow):
    """An image's rows of `images`, `labels` and `splits`, joined."""


class BoxColumns(TypedDict):
    """The columns in which every table stores a box."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float


class ImageBox(OfImage, BoxColumns):
    """A label or a prediction, with the image that it is on."""


class BoxRow(ImageBox):
    """A row of `boxes`."""

    box_id: str


class ScoredBox(BoxColumns):
    """A predicted box with its confidence, from 0 to 1."""

    score: float


class PredictionRow(OfImage, ScoredBox):
    """A row of `predictions`."""

    part: NotRequired[str | None]


class TileBox(BoxColumns):
    """A label in a window's coordinates. A box that the window cuts keeps its full extent."""

    painted: bool | None  # true if synthesis made it
    box_id: NotRequired[str | None]  # as in `boxes`; a painted box has none


class InspectionRow(OfImage):
    """A row of `inspections`."""

    verdict: Verdict
    score: float | None
    reason: str | None
    text: str | None
    barcodes: str | None
    pair: str
    key: str


class Rectangle(TypedDict):
    """A rectangle in the prepared image, in px. For a board it is in template coordinates."""

    x: int
    y: int
    width: int
    height: int


class PixelHashes(TypedDict):
    """The content hashes of a tile's image (`scan`) and, for a bare board, of its template."""

    scan: str
    template: str | None


class Part(PixelHashes):
    """One of the stored tiles from which a window is stitched, with its top-left corner."""

    x: int
    y: int
    masked: NotRequired[Sequence[Sequence[int]] | None]  # x1, y1, x2, y2 of what is blanked in it


class StoredPixels(PixelHashes):
    """The hashes of a tile's pixels, and their row within the shard."""

    row: int


class StoredTile(Rectangle, StoredPixels):
    """A tile with the shard files that hold it."""

    scan_shard: str
    template_shard: str | None


class TileFit(Rectangle):
    """A tile's rectangle, and how well the scan is registered to its template there.

    `quality` is the share of edges that coincide, `uncovered` the share of the tile that lies
    outside the scan, and `differing` the number of pixels that differ.
    """

    quality: float | None
    uncovered: float
    differing: int | None


class TileNotes(TileFit, StoredPixels):
    """A row of `tiles` without the names of the image and the shards, which are added later."""


class TileRow(OfImage, TileFit, StoredTile):
    """A row of `tiles`."""


class AlignmentNotes(TypedDict):
    """A row of `alignments` without `image` and `pair`. The optional keys need a template.

    `look` is a 16 x 16 thumbnail, and `marks` a hashed signature of where the scan differs from its
    template. The audit finds duplicates by both.
    """

    warp: bytes
    uncovered: float
    brightness: float
    contrast: float
    look: bytes
    angle: NotRequired[float]
    scale: NotRequired[float]
    shift: NotRequired[float]
    quality: NotRequired[float | None]
    midtones: NotRequired[float]
    marks: NotRequired[bytes]


class TrainsetRow(OfImage, Rectangle):
    """A row of `trainset`."""

    hash: str | None
    split: str
    state: str
    on_grid: bool
    image_size: NotRequired[Sequence[int] | None]
    text: NotRequired[str | None]
    parts: Sequence[Part]
    boxes: Sequence[TileBox]


class SyntheticRow(StoredTile):
    """A row of `synthetic`."""

    sample: str
    source: str
    split: str
    method: str
    boxes: Sequence[TileBox]
