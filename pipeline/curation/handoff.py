"""A hand-off: images that are sent to an annotation tool, and the record of how they left.

The record is the common ancestor for a three-way merge when the labels come back. With it, a box
that the annotator left alone never undoes a correction that someone else has made in the meantime.
"""

import posixpath
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aoi.pipeline.annotations.exporting import Item
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS
from aoi.pipeline.images.raster import read_colour, read_raster
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

TOOLS = ("cvat", "label-studio")  # the export formats that make a hand-off
_LONGEST_STEM = 60  # characters
_PNG_DEPTH_AT = 24  # the byte of a PNG file that gives its bits per channel


class SentImage(BaseModel):
    """One image as it was when it was sent."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    image: str
    image_hash: str
    size: tuple[int, int]  # width and height
    state: str
    copies: list[str]  # other images with the same hash
    raw: dict[str, Box] | None  # the label files' boxes by id; None if they do not mention it
    fixes: list[str]  # the ids of its corrections
    prelabels: list[Box] | None  # the model's boxes, if those were sent in place of labels


class Handoff(BaseModel):
    """The record of one export to a tool. `images` is keyed by each file's name in the export."""

    model_config = ConfigDict(extra="forbid")

    format: int = Field(1, ge=1, le=1)
    tool: str
    id: str = Field(default_factory=lambda: secrets.token_hex(4))
    images: dict[str, SentImage] = {}

    @property
    def who(self) -> str:
        """The author of the imported corrections. Each hand-off is another, so two can conflict."""
        return f"{self.tool} {self.id}"

    def file_name(self, number: int, image: ImageRow, suffix: str) -> str:
        """A name that every tool keeps as it is, that sorts by `number`, and that is unique."""
        stem = re.sub(r"[^A-Za-z0-9-]+", "_", posixpath.basename(image["image"]).rpartition(".")[0])
        return f"{number:06d}_{stem[:_LONGEST_STEM]}_{self.id}{suffix}"

    def save(self, folder: Path) -> None:
        """Store this record in a dataset's folder of hand-offs."""
        files.write_text(folder / f"{self.id}.json", self.model_dump_json() + "\n")


def read_handoffs(folder: Path, ids: Iterable[str]) -> Iterator[Handoff]:
    """The records with these ids, from a dataset's folder of hand-offs."""
    for path in (folder / f"{each}.json" for each in sorted(ids)):
        try:
            yield Handoff.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged, or was written by a newer aoi") from None


def handoff_ids(folder: Path) -> Sequence[str]:
    """The ids of the records in a dataset's folder of hand-offs. Each is in its files' names."""
    return [path.stem for path in folder.glob("[!.]*.json")]


def for_a_browser(item: Item, image: ImageRow, handoff: Handoff) -> Item:
    """`item` renamed for `handoff`, and converted unless it is an upright JPEG or 8-bit PNG."""
    assert isinstance(item.pixels, Path)
    with open(item.pixels, "rb") as file:
        start = file.read(_PNG_DEPTH_AT + 1)
    is_jpeg = start.startswith(b"\xff\xd8")
    is_plain_png = start.startswith(b"\x89PNG") and start[-1] <= 8
    is_ready = image["orientation"] == 1 and (is_jpeg or is_plain_png)
    suffix = ".jpg" if is_ready and is_jpeg else ".png"
    return replace(
        item,
        picture=replace(
            item.picture, name=handoff.file_name(len(handoff.images) + 1, image, suffix)
        ),
        pixels=item.pixels if is_ready else _displayed(item.pixels, image),
    )


def _displayed(path: Path, image: ImageRow) -> np.ndarray:
    if image["width"] * image["height"] > MAX_PHOTO_PIXELS:
        return read_raster(path).shrunk(1)
    pixels = read_colour(path)
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
