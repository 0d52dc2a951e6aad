"""One module per label format. To add one, write its module and list it here.

A module must fit `ReadableFormat`, and `ExportFormat` too if `aoi export` is to write it.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from aoi.pipeline.annotations.documents import Document, Entry
from aoi.pipeline.annotations.formats import (
    coco,
    cvat,
    cvat_task,
    deeppcb,
    dota,
    label_studio,
    label_studio_tasks,
    labelme,
    plain_csv,
    voc,
    yolo,
)
from aoi.pipeline.annotations.pictures import Picture


class ReadableFormat(Protocol):
    """A label format that can be read."""

    @property
    def SUFFIXES(self) -> Sequence[str]:
        """The extensions of its files, in lower case and without the dot."""

    def recognises(self, document: Document) -> bool:
        """Whether a file with one of those extensions is in this format."""

    def read(self, document: Document) -> Iterator[Entry]:
        """Yield an entry for each image that the file labels."""


class ExportFormat(Protocol):
    """A label format that can be written."""

    @property
    def IMAGE_FOLDER(self) -> str | None:
        """The folder of an export that gets the images; None if it gets none."""

    def write(
        self, pictures: Sequence[Picture], classes: Sequence[str]
    ) -> Iterator[tuple[str, str]]:
        """Yield the path within the export, and the text, of each label file."""


# Where two share a suffix, the first that recognises a file reads it.
FORMATS: dict[str, ReadableFormat] = {
    "dota": dota,
    "yolo": yolo,
    "deeppcb": deeppcb,
    "voc": voc,
    "cvat": cvat,
    "coco": coco,
    "labelme": labelme,
    "label-studio": label_studio,
    "csv": plain_csv,
}
EXPORT_FORMATS: dict[str, ExportFormat] = {
    "yolo": yolo,
    "deeppcb": deeppcb,
    "voc": voc,
    "coco": coco,
    "csv": plain_csv,
    "cvat": cvat_task,
    "label-studio": label_studio_tasks,
}
